"""The weights and thresholds of the verifier's one score. `GVerifierConfig` saves them, and `calibrate` fits them.

    score = (1 - alpha) * log(selector) + alpha * (log(name) + constraint_power * the sum of each constraint's log)

Each factor is relative to the best candidate's and has a floor, since selectors, speakers, parsers and boxes all err.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScoringWeights:
    # The selector. A trust multiplies its share, 1 - alpha.
    selector_floor: float = 0.003
    own_selector_floor: float = 0.01  # for the pipeline's, which is often sure of a wording that it has misread
    trust: float = 1.0  # for any sentence, if the selector is the pipeline's own
    trust_unfamiliar: float = 0.02  # for what is not among a selector's inputs: a length, a region, the last answer
    selector_reach: float = 0.6  # it is asked only about candidates within this share of the lead that it can overturn
    anchor_power: float = 0.6  # of its probability for an anchor, after the next is added
    anchor_floor: float = 0.1
    selector_membership: float = 0.11  # the power at which it says who the rivals of an unnamed target are

    # Names. A fit runs from 0 to 1, as `language.names.match` gives it.
    name_floor: float = 0.01
    name_sharpness: float = 4.0  # the power of a fit
    inexact_name: float = 0.5  # what a related label keeps in a room that has the very name
    singular_label: float = 0.3  # what "book" keeps where "books" is said, and is a label too
    duplicate_box: float = 0.01  # what a box keeps under the labels that fit less
    mislabelled: float = 0.04  # an object of the right size with another label; twice this with none
    other_label: float = 0.3  # a labelled object against an unlabelled one, where nothing has the name
    size_floor: float = 0.05  # and what is then left of one of the wrong size
    size_tolerance: float = 0.5  # of the squared log ratio to a kind's usual size
    label_doubt: float = 0.95  # how much of a label's weight a denoiser's doubt takes away
    likely_kind: float = 0.05  # the least probability at which a denoiser's guess stands for a name

    # Salience, which stands in for a name that is not said
    unnamed_nearness: float = 1.12  # the power of the target's nearness to its anchor
    stacked_share: float = 0.13  # what it keeps, as "beside" an anchor, where one is on, in or over the other
    speaker_nearness: float = 1.0  # the same power, where the anchor is the speaker
    size_prior: float = 0.22  # the power of its volume
    unlikely_share: float = 0.08  # what it keeps with a label that says nothing, or that is an anchor's too
    kind_sharing: float = 0.7  # the power of the number of objects with its label, by which it is divided
    unnamed_centring: float = 0.7  # the power of its nearness to the anchor's centre
    unnamed_sharpness: float = 1.5  # the logit by which a relation that holds fully leads one that does not
    hung_thinness: float = 1.12  # the power of its thinness, where it is on a wall
    inherited_place: float = 1.0  # the power at which what is said of its anchor counts for it too

    # Guessed names: `score`, `label_scores` and `appearance`.
    score_power: float = 1.18
    guess_power: float = 0.8
    guess_floor: float = 0.002  # a name that is no likelier than this anywhere is not in the room
    narrower_guess: float = 0.8  # what a guess counts for that is a kind of the name that was said
    broader_guess: float = 0.15
    alike_guess: float = 0.02
    unknown_word: float = -7.7  # the log odds, before a look, that an object is what an unlisted word says
    attribute_scale: float = 30.0  # turns the cosine that a word such as "striped" adds to a name into a logit
    miss_power: float = 0.0  # a box's `score` to this power is the probability that it is a good box of an object

    # Constraints
    constraint_power: float = 1.0
    relation_floor: float = 0.04
    view_floor: float = 0.11  # for a relation that turns with the speaker
    literal_floor: float = 0.01  # for what cannot be meant loosely: a stated length, a region, "except"
    color_floor: float = 0.1
    shape_floor: float = 0.1
    unnamed_color_power: float = 3.0  # a colour then has to single out one of a whole room
    part_color_power: float = 0.5  # "with a green lid" tints the whole
    denied_part_color_power: float = -0.3
    best_fit_margin: float = 0.05  # added to the best candidate's truth, before the others are divided by it
    least_membership: float = 0.05  # of a candidate that the selector did not pick
    sure_membership: float = 0.3
    least_anchor: float = 0.02
    anchor_name_floor: float = 0.05  # where a caller gives anchor scores
    other_anchor: float = 0.2  # a candidate is itself the anchor where no other object fits this well
    other_storey: float = 0.02  # what an anchor on another storey keeps
    crowd: float = 20.0  # among more rivals than this, near ties are the rule, and orderings are taken literally
    length_tolerance: float = 0.12  # of "about", as a share of the length
    bound_tolerance: float = 0.02  # of "at most" and "at least"
    ahead_degrees: float = 40.0  # off the speaker's line of sight, where "in front of me" has fallen to 1/e
    gaze_degrees: float = 12.0  # the same for "what I am looking at"

    # A stated pose. Each is a log likelihood, or the metres over which one falls by 1.
    pose_bearing: float = 4.0  # of an anchor that lies just where it is said to
    pose_facing_reach: float = 0.8
    pose_side_reach: float = 1.5
    pose_touch: float = 0.25  # for what the speaker is at
    pose_centring: float = 0.2  # how much the distance to its centre counts, beside that to its edge
    pose_front: float = 2.0  # of looking the way that it does
    pose_usual: float = 0.5  # of the direction that the first view alone suggests
    pose_blocked: float = 2.0  # against standing in furniture
    pose_name_power: float = 2.0

    # Replies
    holding_bar: float = 0.3  # the truth above which a constraint holds, in a count or for a "yes"
    presumed_bar: float = 0.02  # the same, where none has that and the speaker is placed only roughly
    sure_reply: float = 0.85  # the probability from which the model's choice of an object stands,
    reply_bar: float = 0.3  # if each thing that is said has this truth of it
    forward_share: float = 0.55  # of an offset ahead or back, against one to a side, in "which way?"
    sight_degrees: float = 90.0
    arm_reach: float = 0.8  # metres
    free_way: float = 1.0  # metres that must be clear, for "can I walk forward?"
    body_radius: float = 0.15  # metres
    oblong: float = 1.25  # the ratio of a box's sides from which it is "rectangular"
    same_size: float = 0.25  # the greatest log ratio between two such boxes' sides

    # "Nothing fits" beats the best candidate where a factor is under its bar for every candidate.
    name_bar: float = 0.69
    color_bar: float = 0.22
    neutral_share: float = 0.4  # of that bar, for a colour such as white or beige
    relation_bar: float = 0.05
    view_share: float = 0.333  # of the bar, for a relation that turns with the speaker
    literal_bar: float = 0.1
    narrower_name_bar: float = 0.25  # the relation's bar for an object that has only a related name
    broader_name_bar: float = 0.55
    broader_size_bar: float = 0.3  # for how well its size fits the name, where its label is only a wider one
    presence_bar: float = 0.01  # for the probability of the likeliest guess
    denoised_bar: float = 0.02  # for the number of such things that a denoiser expects under other labels
    large_anchor: float = 1.2  # metres; smaller things go unlabelled so often that their absence proves nothing
    refusal_sharpness: float = 4.0  # the logit of "nothing fits" for each factor of e by which a bar is missed

    # The chance that what is meant is no candidate, for each sign of a wrong label. These leave the order as it is.
    unreliable_miss: float = 0.25  # a denoiser takes the labels for guesses
    false_miss: float = 0.42  # a relation is false of the best candidate
    lone_miss: float = 0.57  # "the left one", with no rival
    anchor_miss: float = 0.18  # an anchor is not in the room
    name_miss: float = 0.05  # the best candidate has another name
    twin_miss: float = 0.14  # it has rivals, and so may have one more
    refused_miss: float = 0.4  # nothing fits; a speaker is then as often mistaken as the candidate is

    # The decision
    temperature: float | None = None  # in place of the config's `score_temperature`
    plural_name: float = 0.35  # the least name score of each of several
    plural_support: float = 0.5  # and the least share of the best one's constraints
    ambiguity: float = 0.85  # another candidate fits as well if it has this share of the best one's evidence


MISSES = ("unreliable_miss", "false_miss", "lone_miss", "anchor_miss", "name_miss", "twin_miss")

# What differs in a room whose names are mostly a model's guesses. A false relation or colour may there only show that
# an anchor was misnamed or a box is loose, and our selector reads only the likeliest labels.
GUESSED_ROOM = {
    "trust": 0.125,
    "own_selector_floor": 0.003,
    "name_floor": 0.002,
    "mislabelled": 0.0,
    "miss_power": 0.85,
    "constraint_power": 0.91,
    "temperature": 1.11,
    **dict.fromkeys(("color_bar", "relation_bar", "literal_bar", "narrower_name_bar", "broader_name_bar"), 0.0),
    **dict.fromkeys(MISSES, 0.0),
    "refused_miss": 1.0,
    "large_anchor": 1000.0,
}

# What verifiers of earlier formats were calibrated with, where that differs.
FORMAT_2 = dict.fromkeys(MISSES, 0.0) | {
    "refused_miss": 1.0,
    "broader_size_bar": 0.0,
    "hung_thinness": 0.0,
    "inherited_place": 0.0,
    "kind_sharing": 0.0,
    "own_selector_floor": 0.003,
    "selector_membership": 0.3,
    "size_prior": 0.0,
    "stacked_share": 0.3,
    "trust": 1.0,
    "unlikely_share": 1.0,
    "unnamed_centring": 0.0,
    "unnamed_nearness": 0.0,
    "unnamed_sharpness": 0.0,
    "view_floor": 0.08,
}
FORMAT_1 = FORMAT_2 | dict.fromkeys(("inexact_name", "singular_label", "duplicate_box", "stacked_share"), 1.0)
