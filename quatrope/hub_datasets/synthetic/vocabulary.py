"""Ways to name a thing other than by its kind: by its use, and by a tag."""

import re
from random import Random

import lemminflect

from ...language.vocabulary import Thing
from .wording import choose

_BY_USE = (
    "(something|something|anything|a thing|the thing|what i need|what you use|the one|a tool|the device) to {}",
    "(something|anything|the thing|the one|thing|what|whatever) (for|that will|that helps|we have to|i could) {}",
    "(somewhere|a place|a spot|the place|where) to {}",
    "(where can i|where do i|where we|what do i use to|what can i use to|where you|i need to|to) {}",
    "(something|the thing|thing|object|item|what) (i can|we|you|used to|i use to|that can) {}",
    "(what will|what can i|what have we got to|a way to|which one do i use to|anything here to|how do i) {}",
    "({kind}|{kind}|thing|object|item|something) (for|for|used for|meant for|is for|is used for|good for) {doing}",
    "({kind} that|{kind} which|thing that|something that|what|it|this|this {kind}) {does}",
    "{kind} (to|used to|you use to|is used to|that lets you|where you|designed to) {}",
)
_NUMBER_WORDS = "one two three four five six seven eight nine ten eleven twelve fifteen twenty".split()


def by_use(thing: Thing, use: str, rng: Random) -> str:
    """A phrase that names a thing by one of its uses."""
    use = re.sub(r"\b(a|an|the|your|my)\b", lambda _: rng.choice(("a", "the", "my", "this", "some", "our")), use)
    verb, space, rest = use.partition(" ")
    doing, does = (lemminflect.getInflection(verb, tag)[0] + space + rest for tag in ("VBG", "VBZ"))
    kind = rng.choice(thing.classes or ("thing",)).replace("furniture", choose("(|piece of )furniture", rng))
    phrase = choose(rng.choice(_BY_USE), rng).format(use, kind=kind, doing=doing, does=does)
    return phrase + choose("(||||||| with| in| on)", rng)


def random_tag(rng: Random) -> str:
    """A number or a code, such as tells one thing of a kind from the next."""
    letters = "".join(rng.choices("abcdefghklmnprstvwxz", k=rng.choice((1, 1, 2, 3))))
    number = str(rng.choice((rng.randint(1, 12), rng.randint(1, 999))))
    word = rng.choice(_NUMBER_WORDS)
    return rng.choice(
        (
            number,
            number,
            word,
            word,
            letters[0],
            f"number {word}",
            f"{letters}-{number}",
            letters + number,
            f"{letters[0]} {word}",
        )
    )
