from pathlib import Path

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests" / "stored"
"""What released versions wrote. Never rewrite it."""
