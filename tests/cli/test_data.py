from distill.data.catalog import CATALOG


def test_list_shows_what_is_in_the_data_folder_and_get_leaves_it_alone(cli, tmp_path, monkeypatch):
    (tmp_path / "yahoo_answers").mkdir()
    for name in "train.csv", "test.csv":
        (tmp_path / "yahoo_answers" / name).write_text("label,text\n0,why\n")
    monkeypatch.setenv("DISTILL_DATA", str(tmp_path))
    monkeypatch.delattr("distill.data.catalog.fetch")

    listed = cli("data", "list").stdout
    assert all(name in listed for name in CATALOG)
    assert listed.count("not downloaded") == len(CATALOG) - 1
    assert cli("data", "get", "yahoo").stdout == f"yahoo: {tmp_path / 'yahoo_answers'}\n"
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["test.csv", "train.csv", "yahoo_answers"]


def test_a_wrong_name_is_refused_before_any_download(cli, tmp_path, monkeypatch):
    monkeypatch.delattr("distill.data.catalog.fetch")
    result = cli("data", "get", "imdb", "imbd", "--data-dir", tmp_path)
    assert result.returncode == 2 and "'imbd'" in result.stderr and "Choose from imdb" in result.stderr
    assert not list(tmp_path.iterdir())
