"""What a screen finds when nothing is correlated, as both plans and results declare it."""

from typing import Annotated

from gpuscreen.declare import About

FalsePositiveRate = Annotated[float, About("Chance of any false discovery.")]
FalseDiscoveries = Annotated[float, About("Mean number of variables falsely discovered.")]
FalseEdges = Annotated[float, About("Mean number of false edges.")]
