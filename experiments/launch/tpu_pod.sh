#!/bin/bash
# Starts one command on every host of a Cloud TPU pod. Run it again after a preemption.
#   experiments/launch/tpu_pod.sh POD ZONE study --config=rotated_mnist --workdir=gs://BUCKET/mnist
# Each host needs jaxdgp installed in ~/jaxdgp/.venv with the tpu and gcs extras.
set -euo pipefail

pod=$1 zone=$2
shift 2
gcloud compute tpus tpu-vm ssh "$pod" --zone="$zone" --worker=all \
  --command="jaxdgp/.venv/bin/jaxdgp $(printf '%q ' "$@")--distributed"
