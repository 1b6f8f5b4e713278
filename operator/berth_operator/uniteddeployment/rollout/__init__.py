"""Changes that must not happen all at once. All of it is pure.

progress   how far one subset is from running its template, and whether it has stopped getting closer
sequence   which subset gets a new template next, under Sequential or `spec.paused`
frozen     the older template on which the other subsets are frozen meanwhile
shifts     how many replicas may move between subsets now
failovers  what a subset keeps, and what stands in for it, if it fails over in mid-rollout
"""
