"""Whether a CPU's next rounds go to its team, or to one thread that waits for nobody.

Small rounds are mostly barriers, and on a busy machine each barrier can cost a time slice.
"""

from dataclasses import dataclass

_FIRST_ROUNDS, _MOST_ROUNDS = 16, 1024

# One thread goes on for so many times what the team's last try took, before the team tries again.
_PATIENCE = 8


@dataclass
class Pace:
    """It follows the clock, so it may choose nothing that changes a result."""

    rounds: int = _FIRST_ROUNDS
    """For the next launch."""
    lone_seconds: float = 0.0
    """Left to one thread."""
    edge_seconds: float = 20e-9
    """What one thread takes. At first a slow one's."""

    @property
    def alone(self) -> bool:
        return self.lone_seconds > 0

    def note(self, seconds: float, edges: int) -> None:
        """After a launch that sent along so many edges."""
        was_alone, each = self.alone, seconds / max(1, edges)
        if was_alone:
            self.lone_seconds, self.edge_seconds = self.lone_seconds - seconds, each
        elif each > 1.5 * self.edge_seconds:
            self.lone_seconds = _PATIENCE * seconds
        same = self.alone == was_alone
        self.rounds = min(2 * self.rounds, _MOST_ROUNDS) if same else _FIRST_ROUNDS
