import os

# Before anything imports these libraries. One thread each, as xdist already fills the cores.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
