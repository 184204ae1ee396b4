"""The official wording, read from the user's copy of the official `prompts` folder. None of it is in this package."""

import ast
from pathlib import Path

from ...utils.errors import InputError
from ...utils.files import PathLike, open_text


def _text(path: Path) -> str:
    with open_text(path) as file:
        return "\n".join(line.strip() for line in file).strip()


def read_prompt_template(folder: PathLike) -> str:
    """The whole prompt, as `QuatRoPEConfig.prompt_template` has it.

    Args:
        folder: holds `system.txt`, and `instruction.txt`, which may mark with <REPLACE> where the objects go.

    Returns:
        The prompt, with `{objects}` and `{question}`.

    Example:
        >>> read_prompt_template("QuatRoPE/prompts").endswith("USER: {question} ASSISTANT: ")  # doctest: +SKIP
        True
    """
    system, instruction = (_text(Path(folder, name)) for name in ("system.txt", "instruction.txt"))
    if instruction.count("<REPLACE>") > 1:
        raise InputError(f"{Path(folder, 'instruction.txt')}: the objects have one place, so keep one <REPLACE>")
    scene = instruction if "<REPLACE>" in instruction else f"{instruction} [<REPLACE>]"
    return f"{system} {scene.replace('<REPLACE>', '{objects}')} USER: {{question}} ASSISTANT: "


def read_request(folder: PathLike) -> str | None:
    """The request for an object's id: the first of the list `grounding_prompt` in `prompts.py`, which is not run.

    Args:
        folder: the official `prompts` folder.

    Returns:
        The request, with `<description>` where the description goes; None if the folder has no such list.

    Example:
        >>> "<description>" in read_request("QuatRoPE/prompts")  # doctest: +SKIP
        True
    """
    path = Path(folder, "prompts.py")
    if not path.exists():
        return None
    with open_text(path) as file:
        source = file.read()
    try:
        statements = ast.parse(source).body
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: not Python ({error.msg}); mend it, or pass --request") from None
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name("grounding_prompt")], ast.List([ast.Constant(str(request)), *_])):
                return request
    return None
