"""The PodMigrationJob resource, which asks for one pod to be moved off its node.

    Pending --> Running --> Succeeded
       +-----------+------> Failed, or Aborted

`models` is the schema: the CRD is generated from it, and `jobs.document` builds new jobs with it. `jobs.decode` reads a
stored job, even a malformed one. `names` has the annotations and enums, `status` reads and edits conditions, `intent`
says on whose behalf a job moves its pod, `drains` marks a drain's jobs, and `plans` is a defragmentation plan as jobs.
"""
