"""The generator's English.

In a template, `(a|b|)` is a choice, `[...]` marks the words that state the relation, `$A` and `$B` are its anchors,
`$N` is the noun that is being described and `$NS` its plural, and `$NTH` is an ordinal.
"""

from ...relations import RELATIONS

_VERY = "(||||||directly|right|just|immediately|slightly)"
_MOST = "(|||||far|very|extreme)"
_HAND = "(|||side|hand side|- hand side)"
_GROUP = (
    "(|||||||of the (two|three|four|group|pair|row|bunch|others)|of the (two|three|2|3|4|) $NS|in the (room|row|group))"
)


def _side(side: str) -> list[str]:
    return [
        f"{_VERY} [(to|to|on|at) the {side} of] $A",
        f"{_VERY} [(to the|on the|) {side} {_HAND} of] $A",
        f"[(to|on) the (immediate|direct|far|) {side} {_HAND} (of|of|from|to)] $A",
    ]


def _outer(side: str) -> list[str]:
    return [
        f"[(on|on|on|to|at) (the|the|the|your) {_MOST} {side} {_HAND}] {_GROUP}",
        f"[on the {side}]",
        f"(the|) [(furthest|farthest|most|all the way|far|further|more|closest|last) (to the|on the|) {side}] {_GROUP}",
        f"[(on|to|towards|along) the {_MOST} {side} (side|end|hand side|part|half) of the (room|row|group|wall)]",
        f"(the|) [({side}most|{side} most|{side}|first from the {side}|first on the {side})]",
        f"[(on|against|along) the {side} (wall|side wall|end)]",
    ]


# The parser learns these from written sentences alone.
WRITTEN_ONLY = ("from", "taller_than", "shorter_than", "larger_than", "smaller_than")

# What may follow a noun or "is".
PREDICATES = {
    "left_of": _side("left"),
    "right_of": _side("right"),
    "front_of": [f"{_VERY} [(in front of|in front of|in front of|infront of|in the front of|before|ahead of)] $A"],
    "behind": [f"{_VERY} [(behind|behind|behind|in back of|at the back of|on the back of|beyond|past)] $A"],
    "above": [f"{_VERY} [(above|above|over)] $A", "(hanging|mounted|hung|up|high|on the wall) [(above|over)] $A"],
    "on": [
        "[(on|on|on|on top of|on top of|atop|upon|on the top of|ontop of)] $A",
        "(sitting|lying|resting|placed|laying|standing|hanging|mounted|set|kept) [(on|on|on top of)] $A",
        "[(supported by|held up by|hanging from|draped over|stacked on|attached to)] $A",
    ],
    "under": [
        f"{_VERY} [(under|under|underneath|beneath)] $A",
        "(tucked|pushed|hidden|stored|partly|sitting) [(under|underneath|in under)] $A",
    ],
    "below": [f"{_VERY} [(below|below|beneath|lower than|down from|under)] $A"],
    "inside": ["[(in|in|inside|inside of|within)] $A", "(kept|stored|set|built|placed) [(in|inside|into)] $A"],
    "between": [
        f"{_VERY} [(between|between|in between|inbetween)] $A and $B",
        "(|sandwiched|wedged|halfway) [(between|in the middle of|in the center of|in the centre of)] $A and $B",
    ],
    "surrounded_by": ["[(surrounded by|surrounded by|ringed by|encircled by|among|amid|flanked by|amongst)] $A"],
    "proximity": [
        f"{_VERY} [(next to|next to|beside|by|near)] $A",
        "(|||very|fairly|quite) [(near|near|close to|near to|close by|nearby)] $A",
        "[(next to|by|at|at|parallel to|with its back to|adjacent to|alongside|besides|around|to the side of|along|towards|on the side of)] $A",
        "[(next to|near|beside|on the same (wall|side) as|in the same (corner|area) as|at the (foot|head|base) of)] $A",
    ],
    "supporting": ["[(supporting|holding|holding up|carrying|topped with|topped by|covered (with|in|by))] $A"],
    "containing": ["[(containing|holding|full of|filled with|housing|enclosing)] $A"],
    "against": [
        "(|||up|pushed|pushed up|leaning|backed|flush|right) [(against|against|up against)] $A",
        "[(touching|connected to|attached to|pushed into|pulled up to|along)] $A",
    ],
    "facing": ["(|||directly) [(facing|facing|turned towards|pointing at|pointed toward|looking at|facing towards)] $A"],
    "across": ["(||directly|straight) [(across from|opposite|opposite to|opposite of|across the room from)] $A",
               "[(on the (opposite|other) (side|wall) (of the room|) from|diagonal (from|to))] $A"],
    "closest": [
        "(|||the) [(closest to|closest to|closest to|nearest|nearest to|closer to|closest|nearer to|nearer)] $A",
        "[(closest to|most near|closet to|closest from|near|close to|next to|(least|less) (far|distant|far away) from)] $A",
    ],
    "farthest": [
        "(|||the) [(farthest|furthest|farther|further) (from|from|away from)] $A",
        "[(far from|far away from|furthermost from|away from|most distant from|a long way from|far off from|(least|less) (close to|near|near to)|least close to)] $A",
    ],
    "leftmost": _outer("left"),
    "rightmost": _outer("right"),
    "frontmost": ["[(in front|in the front|at the front|up front|in the front row|(closest|nearest|closer) to (you|me))]"],
    "backmost": ["[(in the back|at the back|in back|at the rear|in the back row|(farthest|furthest) (back|away|from you))]",
                 "[(at the far end|on the far side|on the (far|back) wall|(in|at) the back of the room)]"],
    "middle": [
        f"[in the (middle|middle|center|centre)] {_GROUP}",
        "[(between|in between|in the middle of) the (other two|others|other two $NS|other $NS)]",
    ],
    "end": ["[(at|on) the (very|far|) end] (|of the row|of the line)", "[on the (outside|edge)]"],
    "highest": [
        f"[(on top|on the top|at the top|up high|higher up|highest up|highest|higher|high up|up top|above)] {_GROUP}",
        "[(above|on top of|higher than|over) the (other|others|other one|rest|other $N)]",
        "[(highest|higher|high) (on the wall|off the (ground|floor))]",
        "[(closest|closer|nearest) to the ceiling]",
    ],
    "lowest": [
        f"[(on the bottom|at the bottom|down low|lower down|lowest|lower|on bottom|underneath|below)] {_GROUP}",
        "[(below|under|lower than|beneath) the (other|others|other one|rest|other $N)]",
        "[(closest|closer|lowest|lower|nearest) to the (floor|ground)]",
    ],
    "largest": [f"(the|) [(largest|biggest|larger|bigger)] {_GROUP}", "[(bigger|larger|wider) than the (other|others|rest)]"],
    "smallest": [f"(the|) [(smallest|smaller|small)] {_GROUP}", "[(smaller|narrower) than the (other|others|rest)]"],
    "tallest": [f"(the|) [(tallest|taller|tall)] {_GROUP}", "[taller than the (other|others|rest)]"],
    "shortest": [f"(the|) [(shortest|shorter)] {_GROUP}", "[shorter than the (other|others|rest)]"],
    "longest": [f"(the|) [(longest|longer|long)] {_GROUP}", "[longer than the (other|others|rest)]"],
    "least_tall": [f"(the|) [(least|less) tall] {_GROUP}", "[(less tall than|not as tall as) the (other|others|rest)]"],
    "least_long": [f"(the|) [(least|less) long] {_GROUP}", "[(less long than|not as long as) the (other|others|rest)]"],
    "alone": [
        "(|all|off|sitting|standing) [(by itself|by itself|alone|on its own)]",
        "[(away|apart|separate|furthest|farthest away|separated) from the (others|rest|other $NS|group)]",
    ],
    "corner": [
        "(||||tucked|over) [(in|in|in|at|near|closest to|nearest|by|towards) (the|the|a) (|||far|back|very) corner] (||of the room)"
    ],
    "center": [
        "[(in|in|at|near|closest to|towards|closer to) the (middle|center|centre) of the (room|room|floor|space)]",
        "[(out in the open|in the open)]",
    ],
}  # fmt: skip

PREDICATES |= {
    name: [f"[{each.words}]" + " $A" * each.needs_anchor]
    for name, each in RELATIONS.items()
    if name not in PREDICATES and each.kind in ("pair", "ordering", "place") and name not in WRITTEN_ONLY
}

# Predicates for a rank past the first.
ORDINAL_PREDICATES = {
    "leftmost": ["(the|) [$NTH (from|from|in from|to|on) (the|the|) left]"],
    "rightmost": ["(the|) [$NTH (from|from|in from|to|on) (the|the|) right]"],
    "highest": ["(the|) [$NTH (from the top|highest|down from the top)]"],
    "lowest": ["(the|) [$NTH (from the bottom|lowest|up from the (floor|bottom))]"],
    "closest": ["(the|) [$NTH (closest to|nearest|nearest to|from|away from)] $A"],
    "farthest": ["(the|) [$NTH (farthest|furthest) from] $A"],
    "largest": ["(the|) [$NTH (largest|biggest)]"],
    "smallest": ["(the|) [$NTH smallest]"],
    "tallest": ["(the|) [$NTH tallest]"],
}
ORDINALS = {2: "(second|2nd)", 3: "(third|3rd)", 4: "(fourth|4th)", 5: "(fifth|5th)"}

# Predicates that order things on an anchor or along it. Only the parser learns from these.
PART_PREDICATES = {
    "middle": ["[(in|at|on|near) the (middle|center|centre) of] $A"],
    "end": ["[(at|on) (the|the|one) (|very|far|short) (end|end|head|edge|corner) of] $A"],
    "highest": ["[(at the top of|highest on|on the top (shelf|row) of)] $A"],
    "lowest": ["[((at|on) the bottom of|lowest on|on the (bottom|lowest) (shelf|row) of)] $A"],
    "leftmost": ["[(leftmost on|(furthest|farthest) left on|(on|at) the left (end|corner) of)] $A"],
    "rightmost": ["[(rightmost on|(furthest|farthest) right on|(on|at) the right (end|corner) of)] $A"],
}

# What may stand before a noun.
ADJECTIVES = {
    "leftmost": "(left|left|leftmost|left most|left - most|far left|left hand|furthest left|left side)",
    "rightmost": "(right|right|rightmost|right most|right - most|far right|right hand|furthest right|right side)",
    "frontmost": "(front|frontmost|front most|forward)",
    "backmost": "(back|rear|far|backmost|back most)",
    "middle": "(middle|middle|center|central|centre|inner)",
    "end": "(last|outer|outermost|first)",
    "highest": "(top|upper|highest|higher|topmost|top most|uppermost|high|overhead|(least|less) low)",
    "lowest": "(bottom|lower|lowest|bottommost|bottom most|low|(least|less) high)",
    "largest": "(large|big|larger|bigger|largest|biggest|wide|wider|widest|huge|(least|less) small)",
    "smallest": "(small|smaller|smallest|little|tiny|narrow|narrower|thin|skinny|skinnier|(least|less) (big|large))",
    "tallest": "(tall|taller|tallest|tall|taller|tallest|(least|less) short)",
    "shortest": "(short|shorter|shortest)",
    "longest": "(long|longer|longest)",
    "least_tall": "(least|less) tall",
    "least_long": "(least|less) long",
    "alone": "(lone|single|solitary|isolated|solo)",
    "corner": "corner",
}

# What may follow "with" or "has". The relation is the entity's, so "a lamp to its left" puts it right of the lamp.
POSSESSIONS = {
    "supporting": ["$A (|||sitting|lying|resting|placed|hanging) [(on it|on it|on it|on top|on top of it|on its top|atop it|on|off of it|on the back of it)]"],
    "containing": ["$A [(in it|in it|inside|inside it|inside of it|within it)]"],
    "proximity": [
        f"$A {_VERY} [(next to it|beside it|near it|by it|nearby|close to it|at it|to its side|closest to it)]",
        f"$A {_VERY} [(next to it|beside it|near it|by it|sitting at it|at the (foot|end|side) of it|around it)]",
    ],
    "surrounded_by": ["$A [(around it|all around it|surrounding it|on (both sides|either side|each side) (of it|))]"],
    "left_of": [f"$A {_VERY} [((to|on) its right|(to|on) the right (side|) of it|to the right)]"],
    "right_of": [f"$A {_VERY} [((to|on) its left|(to|on) the left (side|) of it|to the left)]"],
    "front_of": [f"$A {_VERY} [(behind it|behind it|behind|at its back)]"],
    "behind": [f"$A {_VERY} [(in front of it|in front of it|in front|before it)]"],
    "above": [f"$A {_VERY} [(under it|below it|beneath it|underneath|underneath it|below)]"],
    "below": ["$A (|||hanging|directly|right|mounted) [(above it|above it|over it|above|overhead)]"],
    "against": ["$A [(against it|touching it|leaning on it|attached to it|pushed up to it)]"],
    "across": ["$A [(across from it|opposite it)]"],
}  # fmt: skip

# Finite verbs, which follow "that" or a subject.
VERBS = {
    "supporting": "[(supports|holds|carries|holds up)] $A",
    "containing": "[(contains|holds|includes|houses)] $A",
    "facing": "[(faces|looks at|points toward|faces towards)] $A",
    "against": "[(touches|leans against|backs onto)] $A",
    "on": "(sits|rests|lies|hangs|stands) [(on|on top of)] $A",
    "proximity": "(sits|stands|lies) [(next to|beside|near|by)] $A",
    "above": "(hangs|sits) [(above|over)] $A",
}

VIEW_CLAUSES = {
    "view_facing": [
        "(||||when|if|while|when you are|if you are|if you're|as you are|stand) [(facing|facing|looking at)] $A",
        "(|when you|if you|as you|turn to|turn and) [(face|face|look at|look towards)] $A",
        "(||when|if you are) [(facing|looking at|staring at|looking toward|viewing) (the front of|the wall with|)] $A",
        "(|when|if you are) (standing|stood) (in the (middle|center) of the room|in the room) (and|,|) [(facing|looking at)] $A",
        "(|when|if you are|if you're) [(standing|stand) (in front of|behind|at the foot of|at the end of|before|facing)] $A",
        "[(from the (foot|front|end) of|walk towards|walking up to)] $A",
    ],
    "view_from": [
        "(|when|if you are|as you are) [(standing|sitting|seated|lying|laying) (at|in|on|by)] $A",
        "(|when|upon|if you are) [(entering|coming in|walking in|entering the room) (from|through|by|)] $A",
        "(as you|when you|if you|) [(enter|come in|walk in|come) (through|from|)] $A",
        "[(from|seen from|looking in from|viewed from|looking from)] $A",
    ],
    "view_back_to": ["(|stand|standing|when standing) [with your back (to|to|against|towards|facing)] $A",
                     "(|when) [facing away from] $A", "with $A [(behind you|at your back)]"],
    "view_left": ["(with|keep|have|stand with|looking into the room with) $A [(on|to) (your|your|the) left]"],
    "view_right": ["(with|keep|have|stand with|looking into the room with) $A [(on|to) (your|your|the) right]"],
}  # fmt: skip

# A view that names no object, or only the target's own group.
PLAIN_VIEWS = (
    "(when|if you are|) (standing|stood) in the (middle|center) of the room",
    "(when|as|if) you (enter|walk into|walk in|come into|look into) the room",
    "(from this angle|from the inside|from above|from where you stand|looking straight ahead|when facing them)",
)

OPENERS = (
    "(find|select|choose|pick|look for|locate|get|grab|show me|point to|go to|bring me|click on|please (find|select|choose))",
    "(it is|it's|its|this is|that is|it will be|it should be)",
    "(i want|you want|i mean|i need|we want|you need|you are looking for|i am looking for|i'm thinking of|can you find)",
    "(where is|which is|the (correct|right) (one|answer|choice|object|item) is|the one you want is|the target is)",
)
SUBJECTS = "(it|it|it|the correct (option|choice|answer)|this one|the one you want|the correct one|the right one|yours|the one i mean|this|the target)"
IS = "(is|is|is|is|is|is|is|is|is|is|is|is located|is placed|sits|is sitting|is positioned|can be found|will be|should be|is situated|stands)"
LINKS = "(||||||||||||||||that is|that is|that is|that is|which is|that's|located|sitting|placed|hanging|that sits|positioned|standing|laying|mounted|,)"
COUNTS = "(two|two|two|three|three|four|2|3|4|five|six|several)"
COLLECTIVES = "(set|pair|group|row|stack|pile|bunch|couple|cluster|line|collection|piece|roll|section)"
UNNAMED_NOUNS = "(object|object|object|thing|item)"
SHADES = "(dark|light|bright|pale|deep|mostly|all|solid)"

# Words that say nothing which boxes can show.
QUALITIES = (
    "round rectangular square circular oval curved flat plain open closed empty full cluttered messy clean tidy old new "
    "leather metal metallic plastic fabric steel wicker ceramic marble mesh padded cushioned upholstered soft hard "
    "striped patterned floral checkered shiny colorful fancy modern simple folded rolling hanging double triple main "
    "vertical horizontal upright tilted crooked broken unmade made lit unlit visible partial comfy sturdy heavy "
    "decorative framed blank stacked mounted matching identical similar different regular standard other only "
    "reddish greyish brownish bluish multicolored transparent clear electric portable wheeled armless angled "
    "stainless oak tiled slim thick bulky odd nice ordinary usual spare nearby adjacent same whole entire"
).split()
PARTS = (
    "arms armrests wheels legs handles knobs drawers stripes writing lid cover pattern design logo label back "
    "cushions straps buttons edges top base text dots holes cords wires clutter stuff items things nothing anything"
).split()
REMARKS = (
    "it (is|looks|appears|seems) (to be|||) (very|quite|a bit|||) $Q (||and $Q|in shape|looking)",
    "(you can't miss it|it is (hard|easy) to (see|spot)|that is the one|thanks|please|i think|good luck|sorry)",
    "(choose|pick|select|click) (it|that|that one|this one)",
    "(it is|it's) made (of|from|out of) (metal|plastic|leather|fabric|something soft)",
    "(there is only one like it|it is different from the (others|rest)|the others are not|it is the only one)",
    "(it is|it's|which is|that is) (slightly|a little|kind of|partially|completely|) (open|closed|turned|pulled out|pushed in|askew|cut off|unmade|on|off|upside down|sideways)",
    "(hope that helps|if that makes sense|as far as i can tell|i am not sure what it is|it's hard to describe)",
    "it is (used|meant|good) for (sitting|storage|work|decoration|writing|cleaning)",
)
SETTINGS = (
    "kitchen bathroom office wall desk bedroom shower closet storage computer entry work coffee floor ceiling".split()
)
VAGUE_HEADS = ("thing", "unit", "thingy")
HEADS = "unit holder stand rack cover door set area frame panel case top".split()
STRAY_WORDS = (
    "also just really actually there here only then very kind almost still now again probably maybe slightly and but so "
    "is are be of to the that it one side room you can see somewhat partly together ' \" ( ) - / ! ? : ok either both"
).split()
# Nouns that are rarely objects in a scan.
AREAS = "kitchen bathroom hallway hall entryway kitchenette alcove nook office bedroom walkway aisle corridor".split()
ONE = "(one|one|one|one|one|one|$N|$N|option|choice)"
# Clauses that tell the listener what to do, and nothing of the target.
PREAMBLES = (
    "(position|place|orient|turn|put) yourself (so|so that|such that) you (can see|are facing|face) (everything|the room|them)",
    "(walk|go|step|come|look) (in|inside|straight ahead|forward|around|into the room|down|up) (||and stop|a bit|first)",
    "(ok|okay|hi|hello|sorry|so|alright|hint|note|this is (easy|hard|tricky)|pay attention|listen)",
    "(rotate|spin|move|turn) the (view|image|scene|room|camera) (||around|a little)",
)
# Two orderings at once.
COMPOUNDS = {
    "frontmost": "(front|near|bottom)",
    "backmost": "(back|back|far|rear)",
    "highest": "(top|upper)",
    "lowest": "(bottom|lower)",
}
