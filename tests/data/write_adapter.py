"""Has 56baf4b write a peft adapter over its bundled selector, with the logits that it gave. See `write_release.py`."""

import json
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model

import quatrope

folder = Path(__file__).with_name("format2") / "adapter"
base = quatrope.QuatRoPEForGrounding.from_pretrained(quatrope.BUNDLED)
torch.manual_seed(0)
model = get_peft_model(base, LoraConfig(r=1, target_modules=["v_proj"], init_lora_weights=False)).eval()
lora = [each for name, each in model.named_parameters() if ".lora_" in name]
for each in lora:
    each.data = each.data.half().float()
logits = model(**base.processor(folder.with_name("scene.json"), "the red chair")).logits[0]
model.peft_config["default"].base_model_name_or_path = str(Path("/site-packages", *quatrope.BUNDLED.parts[-2:]))
for each in lora:  # a smaller file
    each.data = each.data.half()
model.save_pretrained(folder)
(folder / "README.md").unlink()
(folder / "logits.json").write_text(json.dumps(logits.tolist()))
