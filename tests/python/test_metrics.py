"""The daemon's metrics, as Prometheus's own parser reads them."""

import http.client
import os
import socket

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import gpufeed
from support import wait_until


@pytest.fixture
def served(start_daemon, tmp_path):
    """A daemon with metrics, and their port."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    config = tmp_path / "gpufeed.yaml"
    config.write_text(f"metrics: localhost:{port}\nmemory: {{host: 256M}}\n")
    daemon = start_daemon("--config", str(config))
    daemon.status()
    return daemon, port


def scrape(port):
    """Every sample, all of which must differ and be named for their type."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", "/metrics")
    with connection.getresponse() as response:
        assert response.status == 200
        families = list(text_string_to_metric_families(response.read().decode()))
    samples = [sample for family in families for sample in family.samples]
    assert len({(each.name, *sorted(each.labels.items())) for each in samples}) == len(samples)
    assert len({family.name for family in families}) == len(families)
    assert {family.type for family in families} == {"counter", "gauge"}
    return families, samples


def values(samples, name, **labels):
    return [
        sample.value
        for sample in samples
        if sample.name == f"gpufeed_{name}" and labels.items() <= sample.labels.items()
    ]


def test_metrics_agree_with_the_status(served, tmp_path):
    daemon, port = served
    path = tmp_path / 'a"} 1\\n,\u732b.npy'
    np.save(path, np.arange(1000))
    with gpufeed.open(path).loader(10, device="cpu") as loader:
        assert len(list(loader)) == 100
        families, samples = scrape(port)
        read = daemon.dataset(path)["bytes_read"]

    assert all(family.samples for family in families)
    assert values(samples, "memory_budget_bytes", tier="host") == [256 << 20]
    assert values(samples, "dataset_samples", dataset=str(path)) == [1000]
    assert values(samples, "dataset_read_bytes_total") == [read]
    (made,) = values(samples, "loader_samples_total", pid=str(os.getpid()), dataset=str(path))
    assert made >= 1000
    waits = values(samples, "loader_wait_seconds_total")
    assert len(waits) == 4
    assert sum(waits) > 0
    wait_until(lambda: not values(scrape(port)[1], "loader_samples_total"), "the loader is gone")


def test_lookalikes_have_series_of_their_own(served):
    _, port = served
    datasets = [
        gpufeed.publish("twin", {"data": np.arange(3)}),
        gpufeed.publish("twin", {"data": np.arange(4)}, replace=True),
    ]
    with datasets[1].loader(1, device="cpu") as one, datasets[1].loader(1, device="cpu") as other:
        one.peek()
        other.peek()
        _, samples = scrape(port)
    assert sorted(values(samples, "dataset_samples", dataset="twin")) == [3, 4]
    assert len(values(samples, "loader_batches_total")) == 2


def test_a_bad_client_costs_only_itself(served):
    _, port = served
    with (
        socket.create_connection(("127.0.0.1", port), 60) as slow,
        socket.create_connection(("127.0.0.1", port), 60) as garbled,
    ):
        slow.sendall(b"GET /met")
        garbled.sendall(bytes(range(256)))
        assert garbled.recv(12) == b"HTTP/1.1 400"
        assert values(scrape(port)[1], "build_info") == [1]
        slow.sendall(b"rics HTTP/1.0\r\n\r\n")
        assert slow.recv(12) == b"HTTP/1.1 200"
