"""The work that every client is given."""

import math
import sys


def count(bound: int) -> int:
    """Returns how many primes are below the bound."""
    if bound < 0:
        raise ValueError(f"the bound {bound} is negative")
    return sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in range(2, bound))


if __name__ == "__main__":
    print(count(int(sys.argv[1])))
