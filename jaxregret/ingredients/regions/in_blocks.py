"""A region that was made for each block of an experience apart."""

from typing import Any

import jax

from jaxregret.ingredients.experience import Blocks
from jaxregret.ingredients.regions.region import Region


def works_in_blocks(ingredient: Any) -> bool:
    """Whether a set treats each row on its own, or a planner takes `InBlocks`. A subclass may not, so none inherits."""
    return vars(type(ingredient)).get("_works_in_blocks", False)


class InBlocks(Region):
    regions: tuple[Region, ...]
    blocks: Blocks

    def maximize(self, values: jax.Array) -> jax.Array:
        return self.blocks.joined(*(region.maximize(values) for region in self.regions))

    def _for_sweeps(self) -> Region:
        return self.replace(regions=tuple(region._for_sweeps() for region in self.regions))
