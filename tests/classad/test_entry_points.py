from slotwise.classad import entry_points


def test_a_change_to_any_compiled_file_gives_the_cache_other_files(tmp_path, monkeypatch):
    def name_in_cache(source):
        def function():
            return 1

        (tmp_path / "engine" / "helper.py").write_text(source)
        entry_points._source_digest.cache_clear()
        return entry_points.entry_point(function).py_func.__qualname__

    (tmp_path / "engine").mkdir()
    monkeypatch.setattr(entry_points, "_PACKAGE", tmp_path)
    first, again, changed = map(name_in_cache, ["LIMIT = 1", "LIMIT = 1", "LIMIT = 2"])
    entry_points._source_digest.cache_clear()
    assert first == again != changed
