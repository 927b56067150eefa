"""Print the OpenAPI document: ``python -m gpuscreen_api.openapi > api/openapi.json``."""

import json

from gpuscreen_api.app import create_app

if __name__ == "__main__":
    print(json.dumps(create_app().openapi(), indent=1))
