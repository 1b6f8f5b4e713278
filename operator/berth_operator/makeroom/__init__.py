"""Makes room on one node for a waiting pod, by one of two methods: `preempt` evicts pods, and `defrag` moves them.

waiting    the queue of waiting pods. Each method searches for a pod's room, and may begin an *attempt* to free it.
executor   carries an attempt to its end, behind a node lock
steps      what a method's stages can ask of the executor
forecasts  what each method would do, for `berth explain`
"""
