"""A one-node Ray cluster that talks to loopback alone. Prints its address, and lives until stdin closes."""

import os
import secrets
import sys

#: Set for the cluster and for its clients, before Ray is imported.
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise Ray finds this machine's address by opening a socket towards a public one, and listens there.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # A token of this test's own, so that Ray neither reads nor writes the one in the home folder.
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}


def main(folder):
    assert os.environ.keys() >= ENVIRONMENT.keys()
    import ray
    from ray._private.node import Node

    # Even with the dashboard and usage statistics off, this process asks cloud metadata services where it is.
    assert hasattr(Node, "start_api_server"), "check what this Ray contacts before running it"
    Node.start_api_server = lambda *_, **__: None
    context = ray.init(
        address="local",
        num_cpus=2,
        num_gpus=0,
        # On a machine with TPUs, detecting them would call a metadata service too.
        resources={"NPU": 1, "TPU": 0},
        object_store_memory=100 << 20,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        _temp_dir=folder,
    )
    print(context.address_info["gcs_address"], flush=True)
    sys.stdin.read()
    ray.shutdown()


if __name__ == "__main__":
    main(sys.argv[1])
