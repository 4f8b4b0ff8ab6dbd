import gzip

import pytest

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits
from catvec_jax.files.columns import Columns
from catvec_jax.files.formats import streams
from catvec_jax.files.records import read_records

GOOGLE = 'xmlns:g="http://base.google.com/ns/1.0"'
RSS = f"""<rss version="2.0" {GOOGLE}><channel><title>Shop</title>
<item><g:id>007</g:id><title>Crème &amp; œuf à 5 €</title>
  <description><![CDATA[<p>Iron</p>]]></description>
  <g:product_type>Home &gt; Pans</g:product_type><g:product_type>Sale</g:product_type>
  <g:shipping><g:country>FR</g:country><g:price>1 EUR</g:price></g:shipping></item>
<item><g:id>8</g:id><g:title>cable</g:title><description><b>long</b> lead</description>
  <g:product_type>Tech</g:product_type></item>
</channel></rss>"""
ATOM = f"""<feed xmlns="http://www.w3.org/2005/Atom" {GOOGLE}><title>Shop</title>
<entry><id>tag:1</id><g:id>007</g:id><title type="text">pan</title><link href="/pan"/>
<g:product_type>Home</g:product_type></entry></feed>"""


@pytest.fixture
def read(tmp_path):
    def read(content, text=("title",), category="product_type"):
        (tmp_path / "feed").write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_records(tmp_path / "feed", Columns(text, category), need_category=True))

    return read


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16", "ISO-8859-15", "windows-1252"])
def test_rss(read, encoding, pack):
    content = f'<?xml version="1.0" encoding="{encoding}"?>\n{RSS}'
    (block,) = read(pack(content.encode(encoding)), ("title", "description"))
    assert [" ".join(text.split()) for text in block.texts] == [
        "Crème & œuf à 5 € Iron",
        "cable long lead",
    ]
    assert (block.ids, block.categories) == (["007", "8"], [("Home > Pans", "Sale"), ("Tech",)])
    assert block.table.columns["shipping"] == [{"country": "FR", "price": "1 EUR"}, None]
    assert block.place(1).endswith("feed, line 7")


@pytest.mark.parametrize("category", ["product_type", "g:product_type"])
def test_atom(read, category):
    (block,) = read(ATOM, category=category)
    assert (block.texts, block.ids, block.categories) == (["pan"], ["007"], [("Home",)])
    assert (block.table.columns["id_2"], block.table.columns["link"]) == (["tag:1"], ["/pan"])


@pytest.mark.parametrize(("encoding", "word"), [("Shift_JIS", "鍋"), ("ISO-8859-2", "łyżka")])
def test_a_feed_is_streamed_in_its_declared_encoding(read, monkeypatch, encoding, word):
    monkeypatch.setattr(streams, "PIECE", 300)
    words = ["pan"] * 50 + [word]
    items = "".join(f"<item><title>{w}</title><product_type>a</product_type></item>" for w in words)
    content = f'<?xml version="1.0" encoding="{encoding}"?><rss><channel>{items}</channel></rss>'
    blocks = read(content.encode(encoding))
    assert [text for block in blocks for text in block.texts] == words
    assert len(blocks) > 5


REFUSED = {
    "starts with <catalog>": "<?xml version='1.0'?><catalog><item/></catalog>",
    "starts with <html>": "<!DOCTYPE html><html></html>",
    "declares entities": f'<!DOCTYPE rss [<!ENTITY a SYSTEM "absent.txt">]>{RSS}',
    "line 8 is not valid XML": "\n\n" + RSS.replace("cable", "R&D"),
    "line 8 is not valid XML .no element": RSS.removesuffix("</rss>"),
    "no <item>": "<rss><channel><product/></channel></rss>",
    "<item> stands in <rss>": "<rss><item/></rss>",
    "nested more than": "<rss>" + "<a>" * 100,
    "longer than the limit": "<rss><channel><item><title>" + "a" * 5000,
}


@pytest.mark.parametrize("message", REFUSED)
def test_other_xml_is_refused_with_the_cause(read, monkeypatch, message):
    monkeypatch.setattr(limits, "MAX_CHARACTERS", 4000)
    with pytest.raises(CatvecError, match=message):
        read(REFUSED[message])
