"""Put a parse into words, and keep for each word the part of the parse that it states."""

import re
import zlib
from dataclasses import dataclass
from random import Random

from ...language.names import WORD
from ...language.tree import Entity, Parse, Relation
from ...relations import INVERSE, SIDES
from ...scenes.catalog import normalize, plural
from ...scenes.colors import COLOR_WORDS
from . import phrases

_CHOICE = re.compile(r"\(([^()]*)\)")
_PIECE = re.compile(r"\$[A-Z]+|[\[\]]|[^\s\[\]]+")


@dataclass
class Word:
    """`role` is "noun", "attribute", "relation" or "". `part` is the entity or relation that the word belongs to."""

    text: str
    role: str = ""
    part: Entity | Relation | None = None


def choose(template: str, rng: Random) -> str:
    """Make each of a template's choices."""
    count = 1
    while count:
        template, count = _CHOICE.subn(lambda found: rng.choice(found[1].split("|")), template)
    return template


def join(words: list[Word]) -> str:
    return re.sub(r" ([.,?!;:])| (-) ", r"\1\2", " ".join(word.text for word in words))


def is_held_out(words: list[Word]) -> bool:
    """One pattern of words in ten is kept out of all training, so that there is unseen wording to measure on."""
    pattern = " ".join(word.text for word in words if word.role in ("", "relation"))
    return zlib.crc32(pattern.encode()) % 10 == 0 and len(pattern.split()) > 3


class Writer:
    """Writes one sentence. It may reorder or reshape the parse to fit the wording, but never changes its meaning."""

    def __init__(self, parse: Parse, rng: Random) -> None:
        assert parse.target is not None
        self.parse, self.target, self.rng = parse, parse.target, rng
        self.named: list[Entity] = []
        self.postponed: list[tuple[Entity, Relation]] = []

    def write(self) -> list[Word]:
        rng, view = self.rng, self.parse.view
        sided = any(relation.type in (*SIDES, "left_of", "right_of", "middle") for relation in self.target.relations)
        first_anchor = next((relation.anchors[0] for relation in self.target.relations if relation.anchors), None)
        if (
            view is None
            and first_anchor
            and rng.random() < 0.25
            and not self.target.relations[0].converse
            and self.target.relations[0].type in ("left_of", "right_of", "behind")
            and not first_anchor.relations
        ):
            view = self.parse.view = Relation("view_facing", [first_anchor])
        if rng.random() < 0.015:
            return self.fill(f"{rng.choice(phrases.PREAMBLES)} (,|.|and)") + self.write()
        if view is not None:
            if rng.random() < 0.8:
                return self._view(view) + self.fill("(,|,|,|.|)") + self._body() + self._ending()
            body = self._body()
            return body + self.fill("(,||)") + self._view(view, trailing=True) + self._ending()
        if sided and not self.target.plural and rng.random() < 0.3:
            return self._group_first(facing=True) + self._ending()
        if sided and rng.random() < 0.06:
            return self.fill(rng.choice(phrases.PLAIN_VIEWS) + " (,|)") + self._body() + self._ending()
        return self._body() + self._ending()

    def fill(self, template: str, relation: Relation | None = None, owner: Entity | None = None) -> list[Word]:
        words: list[Word] = []
        stating = False
        for piece in _PIECE.findall(choose(template, self.rng)):
            if piece in "[]":
                stating = piece == "["
            elif piece in ("$A", "$B"):
                assert relation is not None
                words += self._anchor(relation.anchors[piece == "$B"], template.startswith("$A"))
                if len(relation.anchors) > 1 and relation.type != "between":
                    words += self.fill("and") + self._anchor(relation.anchors[1], template.startswith("$A"))
            else:
                name = (owner or self.target).name
                if piece == "$NTH":
                    assert relation is not None
                    piece = choose(phrases.ORDINALS[relation.rank], self.rng)
                elif piece.startswith("$"):
                    piece = {"$N": name, "$NS": plural(name), "$Q": self.rng.choice(phrases.QUALITIES)}[piece]
                part = ("relation", relation) if stating else ()
                words += [Word(text, *part) for text in WORD.findall(piece)]
        return words

    def _view(self, view: Relation, trailing: bool = False) -> list[Word]:
        if trailing and view.type == "view_facing":
            return self.fill("(when|if|when you are|if you're|as you are|while) [(facing|looking at)] $A", view)
        return self.fill(self.rng.choice(phrases.VIEW_CLAUSES[view.type]), view)

    def _ending(self) -> list[Word]:
        words = []
        while self.postponed:
            anchor, relation = self.postponed.pop()
            words += self.fill(". (the|the|this|that) $N", owner=anchor) + self._said_of(relation, anchor)
        remark = f"(.|.|,) {self.rng.choice(phrases.REMARKS)}" if self.rng.random() < 0.05 else ""
        return words + self.fill(f"{remark} (.|.|)")

    # Noun phrases

    def _noun(self, entity: Entity, many: bool = False) -> list[Word]:
        self.named.append(entity)
        name = choose(phrases.UNNAMED_NOUNS, self.rng) if entity.name == "object" else entity.name
        if entity is not self.target and name == self.target.name and len(self.named) > 1 and self.rng.random() < 0.5:
            name = "one"
        return [Word(text, "noun", entity) for text in WORD.findall(plural(name) if many or entity.plural else name)]

    def _modifiers(self, entity: Entity, attributes: list[str], relations: list[Relation]) -> list[Word]:
        """The words before a noun. Relations that can be adjectives are mostly taken out of `relations`."""
        words = []
        for relation in relations[::-1]:
            chance = 0.3 if relation.type in (*SIDES, "middle", "alone") else 0.1 if relation.type == "corner" else 0.8
            plain = relation.rank == 1 and not relation.negated and not relation.anchors
            if plain and relation.type in phrases.ADJECTIVES and self.rng.random() < chance:
                words += self.fill(f"[{phrases.ADJECTIVES[relation.type]}] (|||||||||,)", relation)
                _drop(relations, relation)
        if self.rng.random() < 0.08 and normalize(entity.name) != "floor":
            words.append(Word(self.rng.choice(phrases.QUALITIES), "attribute", entity))
        return words + self._attributes(entity, attributes)

    def _attributes(self, entity: Entity, attributes: list[str]) -> list[Word]:
        words = []
        for number, attribute in enumerate(attributes):
            if number:
                words += self.fill("(|||,|and)")
            if COLOR_WORDS.get(attribute) == attribute and self.rng.random() < 0.1:
                words.append(Word(choose(phrases.SHADES, self.rng), "attribute", entity))
            words.append(Word(attribute, "attribute", entity))
            if attribute in COLOR_WORDS and self.rng.random() < 0.04:
                words += self.fill("(colored|coloured)")
        return words

    def _anchor(self, entity: Entity, indefinite: bool = False) -> list[Word]:
        if any(entity is named for named in self.named):
            if self.rng.random() < 0.6:
                return self.fill("them" if entity.plural else "it")
            return self.fill(f"(the|the|this|that) {'$NS' if entity.plural else '$N'}", owner=entity)
        if entity.plural:
            article = f"(the|the|the {phrases.COUNTS}|{phrases.COUNTS}|some||(a|the) {phrases.COLLECTIVES} of|all the)"
        else:
            article = "(a|a|the|the|one|)" if indefinite else "(the|the|the|the|the|the|the|the|a|a|)"
        relations = entity.relations[:]
        if relations and relations[-1].anchors and not entity.plural and self.rng.random() < 0.1:
            self.postponed.append((entity, relations.pop()))
        return self.fill(article) + self._phrase(entity, entity.attributes, relations, nested=True)

    def _phrase(
        self, entity: Entity, attributes: list[str], relations: list[Relation], nested: bool = False, one: bool = False
    ) -> list[Word]:
        """A noun phrase without its article. With `one`, the noun has been said and "one" stands for it."""
        words = self._modifiers(entity, attributes, relations)
        lead = relations[0] if relations and not relations[0].negated and not nested else None
        noun = self.fill(phrases.ONE, owner=entity) if one else self._noun(entity)
        if lead and lead.type in ("closest", "farthest") and lead.rank == 1 and self.rng.random() < 0.12:
            adjective, link = ("(closest|nearest)", "to") if lead.type == "closest" else ("(farthest|furthest)", "from")
            words = self.fill(f"[{adjective}]", lead) + words + noun + self.fill(f"{link} $A", relations.pop(0))
        elif lead and lead.rank > 1 and lead.type in ("leftmost", "rightmost") and self.rng.random() < 0.6:
            side = self.fill(f"[(from|from|on|in from) the {lead.type.removesuffix('most')}]", relations.pop(0))
            words = self.fill(phrases.ORDINALS[lead.rank]) + words + noun + side
        else:
            words += noun
        words += self._compound(relations)
        for number, relation in enumerate(relations):
            if number:
                # After an anchor, a bare relation could be the anchor's own; people mostly mark that it is not.
                bare = not relations[number - 1].anchors or relation.type in ("closest", "farthest", *SIDES)
                words += self.fill("(||||,|and)" if bare else "(and|and|,|, and|)")
            words += self._clause(relation, entity, nested)
        return words

    # Relations

    def _compound(self, relations: list[Relation]) -> list[Word]:
        """Such as "in the back left", if `relations` has such a pair, which is then taken out."""
        plain = [each for each in relations if each.rank == 1 and not each.negated and not each.anchors]
        first = next((each for each in plain if each.type in phrases.COMPOUNDS), None)
        second = next((each for each in plain if each.type in ("leftmost", "rightmost", "middle")), None)
        if first is None or second is None:
            return []
        _drop(relations, first)
        _drop(relations, second)
        words = self.fill(f"(in|on|at) the [{phrases.COMPOUNDS[first.type]}]", first)
        return words + self.fill(
            f"[{second.type.removesuffix('most')}] (|||side|corner|hand corner|of the room)", second
        )

    def _predicate(self, relation: Relation, owner: Entity) -> list[Word]:
        if relation.rank > 1:
            templates = phrases.ORDINAL_PREDICATES[relation.type]
        elif relation.anchors and relation.type in phrases.PART_PREDICATES:
            templates = phrases.PART_PREDICATES[relation.type]
        elif relation.type == "between" and len(relation.anchors) == 1:
            templates = ["[(between|between|in between)] $A"]
        else:
            templates = phrases.PREDICATES[relation.type]
        return self.fill(self.rng.choice(templates), relation, owner)

    def _is_possession(self, relation: Relation) -> bool:
        chance = {"supporting": 0.8, "containing": 0.7, "surrounded_by": 0.35}.get(relation.type, 0)
        return relation.converse or self.rng.random() < chance

    def _possession(self, relation: Relation, bare: bool = False) -> list[Word]:
        return self.fill("$A" if bare else self.rng.choice(phrases.POSSESSIONS[relation.type]), relation)

    def _clause(self, relation: Relation, owner: Entity, nested: bool = False) -> list[Word]:
        """A relation as it follows a noun."""
        if self._is_possession(relation):
            if relation.type == "proximity" and self.rng.random() < 0.5:
                link = "[(without|with no)]" if relation.negated else "[(with|with|with|that has)]"
                return self.fill(link, relation) + self._possession(relation, bare=True)
            link = "(with|with|with|with|that has|which has|having)"
            link = "(without|with no|that does not have|that doesn't have|that has no)" if relation.negated else link
            return self.fill(link) + self._possession(relation)
        if relation.negated:
            return self.fill("(not|not|that is not|that isn't|which is not)") + self._predicate(relation, owner)
        if relation.type in phrases.VERBS and self.rng.random() < 0.08:
            return self.fill(f"(that|which) {phrases.VERBS[relation.type]}", relation)
        link = "" if nested and self.rng.random() < 0.6 else phrases.LINKS
        link = "(that are|which are|||)" if owner.plural else link
        return self.fill(link) + self._predicate(relation, owner)

    def _said_of(self, relation: Relation, owner: Entity | None = None) -> list[Word]:
        """A relation as it follows a subject, which is by default the target."""
        owner = owner or self.target
        if self._is_possession(relation):
            verb = "(does not have|doesn't have|has no)" if relation.negated else "(has|has|has|will have|also has)"
            if relation.type == "proximity" and not relation.negated and self.rng.random() < 0.4:
                return self.fill("[has]", relation) + self._possession(relation, bare=True)
            return self.fill(verb) + self._possession(relation)
        if relation.negated:
            return self.fill("(is not|isn't|is not the one)") + self._predicate(relation, owner)
        if relation.type in phrases.VERBS and self.rng.random() < 0.12:
            return self.fill(phrases.VERBS[relation.type], relation)
        if self.rng.random() < 0.18:
            return self.fill("is the") + self._phrase(owner, [], [relation], one=True)
        return self.fill(phrases.IS) + self._predicate(relation, owner)

    def _follow_ups(self, attributes: list[str], relations: list[Relation]) -> list[Word]:
        """Further sentences about a target that has been named."""
        words = []
        if attributes:
            words += self.fill("(.|.|,) (it is|it's|its|this one is)") + self._attributes(self.target, attributes)
            words += self.fill("(|||in color)")
        for relation in relations:
            draw = self.rng.random()
            if relation.negated and draw < 0.6:
                lead = "(with|that has)" if relation.converse else ""
                words += self.fill(f"(,|.|, but|) not the (one|one|$N) {lead}")
                words += self._possession(relation) if relation.converse else self._predicate(relation, self.target)
            elif relation.converse and draw < 0.5:
                verb = (
                    "(there is no|there isn't)" if relation.negated else "(there is|there's|you will see|you can see)"
                )
                words += self.fill(f"(.|.|,|and) {verb}") + self._possession(relation)
            else:
                subject = f"({phrases.SUBJECTS}|it|the $N|this $N)"
                words += self.fill(f"((.|.|.|,|;) {subject}|and (it|))") + self._said_of(relation)
        return words

    # Sentences

    def _opener(self) -> list[Word]:
        if self.rng.random() < 0.55:
            return self.fill("(the|the|the|the|the|a|)")
        return self.fill(f"{self.rng.choice(phrases.OPENERS[:2] * 2 + phrases.OPENERS)} the")

    def _body(self) -> list[Word]:
        rng, target = self.rng, self.target
        attributes, relations = target.attributes[:], target.relations[:]
        if target.plural:
            opener = self.fill("(|||find|select|show me|get|where are|i want) (the|the|all the|all|all of the|both)")
            return opener + self._phrase(target, attributes, relations)
        draw = rng.random()
        if draw < 0.5 or not relations:
            later = [relations.pop()] if relations and rng.random() < (0.35 if len(relations) > 1 else 0.03) else []
            late_attributes = attributes if rng.random() < 0.08 else []
            opener = self._opener()
            plain = (
                len(relations) == 1 and relations[0].rank == 1 and not (relations[0].negated or relations[0].anchors)
            )
            if plain and relations[0].type in phrases.ADJECTIVES and rng.random() < 0.12:
                words = opener + self.fill(
                    f"[{phrases.ADJECTIVES[relations[0].type]}] (one||) of the {phrases.COUNTS}", relations[0]
                )
                return (
                    words
                    + self._attributes(target, attributes)
                    + self._noun(target, many=True)
                    + self._follow_ups([], later)
                )
            if rng.random() < 0.015:
                opener += self.fill(f"{phrases.COLLECTIVES} of")
            head = self._phrase(target, [] if late_attributes else attributes, relations)
            return opener + head + self._follow_ups(late_attributes, later)
        if draw < 0.68:
            early = [relations.pop(0)] if len(relations) > 1 and rng.random() < 0.3 else []
            if target.name == "object" and not early and not attributes and rng.random() < 0.3:
                self.named.append(target)
                return [
                    Word(choose("(what|it|something)", self.rng), "noun", target),
                    *self._said_of(relations[0]),
                    *self._follow_ups([], relations[1:]),
                ]
            subject = self.fill("(the|the|the|this|this|the (correct|target|desired|chosen)|your|a)")
            subject += self._phrase(target, attributes, early)
            subject += self.fill("(||||||||you want|you are looking for|i mean|in question|to pick|we need)")
            return subject + self._said_of(relations[0]) + self._follow_ups([], relations[1:])
        if draw < 0.8:
            late_attributes = attributes if rng.random() < 0.3 else []
            early = [relations.pop(0)] if len(relations) > 1 and rng.random() < 0.5 else []
            words = self.fill("(this is a|this is a|there is a|it is a|a|the|look for a|find the|i see a)")
            words += self._phrase(target, [] if late_attributes else attributes, early)
            return words + self._follow_ups(late_attributes, relations)
        if draw < 0.88 or not relations[0].anchors or relations[0].negated or len(relations[0].anchors) > 1:
            return self._group_first(facing=False)
        return self._anchor_first(attributes, relations)

    def _anchor_first(self, attributes: list[str], relations: list[Relation]) -> list[Word]:
        first, anchor = relations[0], relations[0].anchors[0]
        is_new = not any(anchor is named for named in self.named)
        if is_new and first.converse and first.type in INVERSE:
            # "There is a lamp behind this chair": the target comes last, and in the anchor's place.
            words = self.fill("(there is|there's|you will see|)")
            words += self._anchor(anchor, indefinite=True) + self.fill("" if words else "(is|sits)")
            link = phrases.PREDICATES[INVERSE[first.type]][0].replace("$A", "(this|this|the (correct|target))")
            words += self.fill(link, first) + self._phrase(self.target, attributes, [])
            return words + self._follow_ups([], relations[1:])
        if is_new and (first.converse or self.rng.random() < 0.55):
            words = self.fill("(find|locate|look for|there is|go to|first find|start at|you will see|see|spot)")
            words += self._anchor(anchor, indefinite=True) + self.fill("(.|.|,|, then|and|and then|. now)")
            if first.converse or self.rng.random() < 0.6:
                return (
                    words
                    + self.fill("(pick|choose|select|it is|you want|take|find) the")
                    + self._phrase(self.target, attributes, relations)
                )
            words += self.fill("the") + self._phrase(self.target, attributes, [])
            return words + self._said_of(first) + self._follow_ups([], relations[1:])
        if first.converse:
            return self._opener() + self._phrase(self.target, attributes, relations)
        words = self._predicate(first, self.target)
        words += self.fill(
            "(, the|, the|is a|is the|there is a|, there is a|, (pick|choose|find) the|you will find the)"
        )
        return words + self._phrase(self.target, attributes, relations[1:])

    def _group_first(self, facing: bool) -> list[Word]:
        """Name the target's kind, then say which one."""
        target, rng = self.target, self.rng
        relations = target.relations[:]
        shared = []
        if len(relations) > 1 and relations[0].type in ("on", "above", "under", "against", "proximity", "corner"):
            shared = [relations.pop(0)]
        if facing:
            lead = "(|||when|if you are|if|while|stand) (facing|facing|looking at) the|(face|look at|if you face) the"
        else:
            lead = "(of|of|out of|among|from|between) the|there are|there are|you will see|(find|look at|locate) the"
        count = f"({phrases.COUNTS}|{phrases.COUNTS}|{phrases.COLLECTIVES} of|{'|' * facing})"
        words = self.fill(f"({lead}) {count}") + self._attributes(target, target.attributes)
        words += self._noun(target, many=True)
        for relation in shared:
            words += self._clause(relation, target, nested=True)
        words += self.fill("(,|,|,|.|.||-)")
        if rng.random() < 0.3:
            return (
                words + self.fill(phrases.SUBJECTS) + self._said_of(relations[0]) + self._follow_ups([], relations[1:])
            )
        return words + self._opener() + self._phrase(target, [], relations, one=True)


def _drop(relations: list[Relation], relation: Relation) -> None:
    relations[:] = [other for other in relations if other is not relation]


def misspell(word: str, rng: Random) -> str:
    if len(word) < 4:
        return word
    at = rng.randrange(1, len(word) - 1)
    before, letter, after = word[:at], word[at], word[at + 1 :]
    other = rng.choice("aeioustnrl")
    return rng.choice(
        (before + after, before + letter * 2 + after, before + other + after, before + after[0] + letter + after[1:])
    )


def write(parse: Parse, rng: Random, held_out: bool = False) -> list[Word]:
    """A sentence that states `parse`: in wording for training, or with `held_out` in wording kept from it."""
    view = parse.view
    while True:
        parse.view = view
        words = Writer(parse, rng).write()
        if is_held_out(words) == held_out:
            return words
