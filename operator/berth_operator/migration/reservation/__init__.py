"""ReservationFirst: a placeholder holds room before the eviction, and a fence guards its hand-over."""
