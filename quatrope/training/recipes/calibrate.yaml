# Fits the verifier's weights and the temperatures to a model, on your rows. A row with no target is one to refuse.
task: calibrate
model: bundled
calibration_rows: 4000
calibrate:
  - alpha
  - scoring.trust
  - scoring.anchor_power
  - scoring.relation_floor
  - scoring.view_floor
  - scoring.color_floor
  - scoring.inexact_name
  - scoring.unnamed_nearness
  - scoring.stacked_share
  - scoring.size_prior
  - scoring.unlikely_share
  - scoring.kind_sharing
  - scoring.unnamed_centring
  - scoring.unnamed_sharpness
  - scoring.hung_thinness
  - scoring.inherited_place
  - scoring.selector_membership
