"""What `berth migrate` and `berth drain` work out and print. They only handle jobs; the operator moves the pods.

`job_requests` writes jobs, `messages` describes one, and `forecast` is the dry run of both commands.

`request` is one `berth drain`. `emptying` runs a drain from cordon to summary. It takes its nodes and pods from
`scope`, follows them in `drain`, whose jobs are in `drain_jobs`, and shows them through `progress`. `patience` says
when to stop waiting, and `shortages` who was short. `waves` runs one drain after another, and keeps its place in
`wave_marks` and `wave_claim`. `overview` is for `berth status`.
"""
