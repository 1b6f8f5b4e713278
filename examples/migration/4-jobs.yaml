# One job for each pod on the node old. Cordon it first, or the pods may come back.
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: PodMigrationJob
metadata:
  name: move-auth
spec:
  mode: EvictDirectly
  podRef: {namespace: demo-migration, name: auth-0}
---
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: PodMigrationJob
metadata:
  name: move-billing
spec:
  mode: EvictDirectly
  podRef: {namespace: demo-migration, name: billing-0}
---
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: PodMigrationJob
metadata:
  name: move-cart
spec:
  mode: EvictDirectly
  podRef: {namespace: demo-migration, name: cart-0}
---
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: PodMigrationJob
metadata:
  name: move-catalog
spec:
  mode: EvictDirectly
  podRef: {namespace: demo-migration, name: catalog-0}
---
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: PodMigrationJob
metadata:
  name: move-mail
spec:
  mode: EvictDirectly
  podRef: {namespace: demo-migration, name: mail-0}
---
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: PodMigrationJob
metadata:
  name: move-orders
spec:
  mode: EvictDirectly
  podRef: {namespace: demo-migration, name: orders-0}
---
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: PodMigrationJob
metadata:
  name: move-reviews
spec:
  mode: EvictDirectly
  podRef: {namespace: demo-migration, name: reviews-0}
---
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: PodMigrationJob
metadata:
  name: move-search
spec:
  mode: EvictDirectly
  podRef: {namespace: demo-migration, name: search-0}
---
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: PodMigrationJob
metadata:
  name: move-shipping
spec:
  mode: EvictDirectly
  podRef: {namespace: demo-migration, name: shipping-0}
---
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: PodMigrationJob
metadata:
  name: move-stock
spec:
  mode: EvictDirectly
  podRef: {namespace: demo-migration, name: stock-0}
