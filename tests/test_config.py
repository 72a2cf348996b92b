"""`show_config`."""

import eigenspace as es


def test_reports_what_is_in_use(isa, capsys, monkeypatch):
    monkeypatch.setattr("eigenspace._base.threads._omp_num_threads", "3")
    es.show_config()
    rows = {line[:17].strip(): line[17:] for line in capsys.readouterr().out.splitlines()}
    assert rows["eigenspace"] == es.__version__
    assert rows["instruction set"].startswith(isa)
    assert rows["threads"] == "3"
    assert rows["BLAS"]
