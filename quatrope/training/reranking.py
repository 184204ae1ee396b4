"""The training task for the reranker. A room's examples are worked out once, and kept for the later epochs."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from torch import Tensor, nn
from transformers.modeling_outputs import MultipleChoiceModelOutput

from ..hub_datasets.synthetic import generate
from ..language.tree import Entity, Parse
from ..metrics.evaluation import Row
from ..scenes import Query, Scene
from ..scenes.canonical import CanonicalScene
from ..verify.constraint_features import encode
from ..verify.reranker import ResidualReranker
from ..verify.verification import constraint_scorer
from .examples import ASKEW_SHARE, askew
from .noise import Noise, originals
from .parts import load_pipeline, padded, save_pipeline
from .recipe import Recipe
from .rewording import LONE_SHARE, by_place_alone, twins_of, without_rows
from .stream import Stream

Example = dict[str, np.ndarray]
CORRUPTED_VERSIONS = 4  # of each room; a row is set in one of them
GENERATED_ROOMS, SENTENCES_A_ROOM = 3200, 8
# The share of the user's rows that are also put without their target's name, and of generated ones that lack it.
UNNAMED_ROWS, UNNAMED_GENERATED = 0.5, 0.3


class _Learner(nn.Module):
    def __init__(self, reranker: ResidualReranker) -> None:
        super().__init__()
        self.reranker = reranker

    def forward(self, labels: Tensor, **inputs: Tensor) -> MultipleChoiceModelOutput:
        logits = self.reranker(**inputs)
        # The floor keeps a wrong label, or a target that is not on the shortlist, from ruling the loss.
        return MultipleChoiceModelOutput(-((logits.softmax(dim=-1) * labels).sum(dim=-1) + 0.003).log().mean(), logits)


class RerankTask:
    def __init__(self, recipe: Recipe, rows: list[Row], held_out: list[Row]) -> None:
        self.recipe, self.held_out = recipe, held_out
        self.pipe = load_pipeline(recipe)
        self.verifier = self.pipe.verifier
        self.parser: Any = self.pipe.parser
        if self.verifier.reranker is None:
            self.verifier.config.reranker = {"size": 96}
            self.verifier.reranker = ResidualReranker(**self.verifier.config.reranker)
        self.model = _Learner(self.verifier.reranker)
        self.scenes = {scene.scene_id: scene for scene, _ in rows}
        # It goes over the rows several times as it is, and would learn repeated ones by heart.
        rows = list({id(row[1]): row for row in rows}.values())
        self.queries = defaultdict[str, list[Query]](list)
        for scene, query in rows:
            self.queries[scene.scene_id].append(query)
        self.noise = Noise(1, self.scenes.values()) if recipe.label_noise else Noise(0)
        self._room, self._generated = cache(self._versions), cache(self._generate)
        self.stream: Stream[Any] = Stream(recipe, rows, self._one_of_generated, SENTENCES_A_ROOM)
        self.validation = [
            row if isinstance(row, dict) else next(self._encoded(row[0], row[0], self._parsed([row[1]])))
            for row in self.stream.validation(held_out)
        ]

    def _encoded(self, shown: Scene, scene: Scene, parsed: Iterable[tuple[Query, Parse]]) -> Iterator[Example]:
        """The queries are about `scene`, which the verifier sees as `shown`."""
        rooms, sources = cache(lambda viewpoint: CanonicalScene(shown, viewpoint)), originals(shown, scene)
        # No selector has a say, so that the reranker serves them all. Chances that tied would all be checked.
        probs = 1 - 1e-6 * np.arange(len(sources))
        for query, parse in parsed:
            scorer = constraint_scorer(self.verifier, rooms(query.viewpoint), parse)
            evidence, kept, inputs = encode(
                scorer, query.text, parse.target or Entity("object"), probs, self.verifier.config.num_candidates
            )
            wanted = [scene.row(each) for each in query.target_ids or ()]
            yield inputs | {"labels": np.array([sources[row] in wanted for row in evidence.rows[kept]])}

    def _parsed(self, queries: list[Query]) -> list[tuple[Query, Parse]]:
        return list(zip(queries, self.parser.parse_all([query.text for query in queries]), strict=True))

    def _versions(self, scene_id: str) -> dict[int, dict[str, Example]]:
        """By the `id` of each query of a room: as it is, in a corrupted room and, for some, "lone" and "unnamed"."""
        scene, recipe, queries = self.scenes[scene_id], self.recipe, self.queries[scene_id]
        room = CanonicalScene(scene)
        corrupted = cache(lambda number: self.noise(scene, Random(f"{recipe.seed} {scene_id} {number}")))
        # By the corrupted room and the rows left out of it. The rows of one target draw alike, and so share rooms.
        settings = defaultdict[tuple[int | None, frozenset[int]], list[tuple[int, str, Query, Parse]]](list)
        for query, parse in self._parsed(queries):
            rng, key = Random(f"{recipe.seed} {scene_id} {query.target_ids}"), id(query)
            twins = frozenset(twins_of(room, query, parse) if recipe.parse_queries else ())
            settings[None, frozenset()].append((key, "plain", query, parse))
            if recipe.label_noise:
                left_out = twins if rng.random() < LONE_SHARE else frozenset()
                settings[rng.randrange(CORRUPTED_VERSIONS), left_out].append((key, "corrupted", query, parse))
            if recipe.parse_queries and rng.random() < 1.5 * LONE_SHARE:
                settings[None, twins].append((key, "lone", query, parse))
            if recipe.parse_queries and rng.random() < UNNAMED_ROWS:
                unnamed = by_place_alone(room, query, parse, Random(f"{recipe.seed} {query.text}"))
                if unnamed is not None:
                    settings[None, twins].append((key, "unnamed", unnamed, self.parser(unnamed.text)))

        versions = defaultdict[int, dict[str, Example]](dict)
        turned = askew(scene, queries, Random(f"{recipe.seed} {scene_id}"), 3 * ASKEW_SHARE)
        for (number, left_out), rows in settings.items():
            shown = corrupted(number) if number is not None else turned if left_out else scene
            if left_out:
                gone = {row for row, source in enumerate(originals(shown, scene)) if source in left_out}
                shown = without_rows(shown, gone) if len(gone) < len(shown.objects) else shown
            examples = self._encoded(shown, scene, [(query, parse) for *_, query, parse in rows])
            for (key, name, *_), example in zip(rows, examples, strict=True):
                versions[key][name] = example
        return versions

    def _generate(self, seed: str) -> list[Example]:
        rng, relations = Random(seed), self.recipe.relations_for(seed)
        own = rng.choice(list(self.scenes.values())) if self.scenes and rng.random() < self.recipe.own_rooms else None
        unnamed = 0.03 if relations else UNNAMED_GENERATED
        samples = generate(seed, SENTENCES_A_ROOM, relations=relations, unnamed=unnamed, plural=0, scene=own)
        if not samples:
            return []
        queries = [sample.query for sample in samples]
        scene = askew(samples[0].scene, queries, rng)
        shown = self.noise(scene, rng) if rng.random() < self.recipe.label_noise else scene
        return list(self._encoded(shown, scene, self._parsed(queries)))

    def _one_of_generated(self, seed: str) -> list[Example]:
        return self._generated(f"{seed.split()[0]} {self.recipe.seed} {zlib.crc32(seed.encode()) % GENERATED_ROOMS}")

    def example(self, index: int) -> Example:
        if not self.stream.is_given(index):
            return self.stream[index]
        (scene, query), rng = self.stream[index], Random(f"{self.recipe.seed} {index}")
        versions = self._room(scene.scene_id)[id(query)]
        if rng.random() < self.recipe.label_noise:
            return versions["corrupted"]
        return versions.get(rng.choice(("lone", "unnamed")), versions["plain"])

    def length(self, example: Example) -> int:
        return len(example["labels"]) + len(example["word_ids"]) // 4

    def collate(self, examples: list[Example]) -> dict[str, Tensor]:
        return padded(examples)

    def correct(self, batch: dict[str, Tensor], output: Any) -> Tensor:
        return batch["labels"].gather(1, output.logits.argmax(dim=1, keepdim=True))[:, 0]

    def save(self, folder: Path, weights: dict[str, Tensor]) -> None:
        self.model.load_state_dict(weights)
        save_pipeline(self.pipe, self.recipe, folder, self.held_out)
