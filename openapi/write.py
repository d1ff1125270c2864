"""Write openapi.json, beside this file, from the app."""

import json
from pathlib import Path

from wavefield_service.app import create_app

text = json.dumps(create_app().openapi(), indent=2, ensure_ascii=False)
Path(__file__).with_name("openapi.json").write_text(text + "\n", encoding="utf-8")
