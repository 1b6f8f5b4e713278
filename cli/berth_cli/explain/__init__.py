"""The parts of `berth explain` and `berth topology`.

manifests, subjects, kinds  the objects in the files, their pod templates, and how many pods each makes
applied, observe            the cluster, as if the files had been applied
admission, demand           each pod as the scheduler would get it, and how many are missing in each subset
tallies                     places those on the operator's simulation
reports, remedies           each node's verdict; what preemption or a plan would do
answers, render             the document that `-o json` prints, and its text
"""
