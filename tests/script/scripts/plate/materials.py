from pathlib import Path

conductivity, density = 2.0, 4.0
diffusivity = conductivity / density
initial = float((Path(__file__).parent / "data" / "initial.txt").read_text())
