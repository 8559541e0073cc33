"""Text in Windows code pages, and in UTF-16 and UTF-32."""

import pytest
from table_files import read

import gpuevo
from gpuevo.io import sources

WORDS = [
    ("cp1252", "Besançon Orléans Nîmes Málaga Gießen"),
    ("cp1250", "Łódź Kraków Gdańsk Wrocław"),
    ("cp1254", "İstanbul Diyarbakır Şanlıurfa Muğla"),  # noqa: RUF001
    ("cp1251", "Москва Новосибирск Пермь"),
    ("cp1253", "Αθήνα Θεσσαλονίκη Πάτρα"),
    ("cp874", "กรุงเทพ เชียงใหม่ ภูเก็ต"),
    ("gb18030", "北京 上海 广州 深圳"),
    ("cp949", "서울 부산 대구 인천"),
    # Each of these has a character that only Windows' superset of the standard encodes so.
    ("cp949", "서울 부산 똠방각하"),
    ("cp932", "①東京 大阪 さいたま"),
    ("cp950", "台北‧高雄 台中 新竹"),
]


def table_of(words):
    return "town,n\n" + "".join(f"{word},{n}\n" for n, word in enumerate(words))


@pytest.mark.parametrize(("encoding", "words"), WORDS, ids=[encoding for encoding, _ in WORDS])
def test_a_code_page_is_detected_or_given(encoding, words):
    towns = words.split() * 5
    content = table_of(towns).encode(encoding)
    with pytest.warns(UserWarning, match=f"read as {encoding};"):
        assert read(content).town.tolist() == towns
    assert read(content, encoding=encoding).town.tolist() == towns
    with pytest.raises(ValueError, match="line 2 is not in utf-8"):
        read(content, encoding="utf-8")


@pytest.mark.parametrize("memory_mapped", [False, True])
def test_a_code_page_is_detected_however_late_it_shows(monkeypatch, tmp_path, memory_mapped):
    towns = ["Ankara"] * 100_000 + dict(WORDS)["cp1254"].split()
    (tmp_path / "long.csv").write_bytes(table_of(towns).encode("cp1254"))
    if memory_mapped:
        monkeypatch.setattr(sources, "MIN_MMAP_BYTES", 1000)
    with pytest.warns(UserWarning, match="read as cp1254"):
        assert gpuevo.read_table(tmp_path / "long.csv").town.tolist() == towns


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_declares_the_encoding(encoding):
    towns = ["Москва", "東京", "Köln"]
    assert read(("\ufeff" + table_of(towns)).encode(encoding)).town.tolist() == towns


@pytest.mark.parametrize("item", ["tea", "crème brûlée"])
def test_prices_in_pounds_stay_numbers(item):
    with pytest.warns(UserWarning, match="read as cp1252"):
        frame = read(f"item,price (£)\n{item},£1.50\ncake,£2.25\n".encode("cp1252"))
    assert frame.to_dict("list") == {"item": [item, "cake"], "price (£)": [1.5, 2.25]}
