# Untested: this image has never been built. From the repository's root:
#   docker build --file launch/Dockerfile --tag aric .
#   docker run --gpus all --volume "$PWD:/data" aric train --config=push_to_goal --workdir=runs/push
FROM python:3.12-slim-bookworm

# Any of pyproject.toml's, with commas between them. JAX's wheels bring CUDA, so the host needs only the driver.
ARG EXTRAS=cuda

# Open3D needs these.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends libegl1 libgl1 libgomp1 libusb-1.0-0 \
  && rm -rf /var/lib/apt/lists/*

COPY . /opt/aric
RUN pip install --no-cache-dir --constraint /opt/aric/requirements.txt "/opt/aric[${EXTRAS}]"

# In the volume, so that compiled programs and weights outlive a container, whichever user runs it.
ENV ARIC_CACHE=/data/.cache/aric HF_HOME=/data/.cache/huggingface
WORKDIR /data
ENTRYPOINT ["aric"]
