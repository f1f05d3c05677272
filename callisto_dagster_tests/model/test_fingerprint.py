from callisto_dagster.model.fingerprint import digest, packed_digest, repr_digest


def test_each_encoding_gives_the_ids_that_stores_already_hold():
    assert digest("a", "b") == "d671f8867f47bbb9"
    assert packed_digest("a", {"y": 1, "x": None}) == "4fff3bfa23089ef5ac4cf2cd9aaf2ca4"
    assert repr_digest("a", [1, None]) == "5f487e6ec6742543bff9c78987e04012"
