"""Taking HTML out of texts, so that it never becomes vocabulary."""

import html
import html.entities
import re

_INLINE = "a|abbr|b|bdi|big|cite|code|em|font|i|ins|mark|s|small|span|strong|sub|sup|u|wbr"
_BLOCK = (
    "address|area|article|aside|audio|base|blockquote|body|br|button|canvas|caption|center|col|"
    "colgroup|dd|del|details|div|dl|dt|embed|fieldset|figcaption|figure|footer|form|h[1-6]|head|"
    "header|hr|html|iframe|img|input|kbd|label|legend|li|link|main|map|marquee|meta|nav|nobr|"
    "noscript|object|ol|option|p|param|path|picture|pre|q|rp|rt|ruby|script|section|select|source|"
    "strike|style|summary|svg|table|tbody|td|textarea|tfoot|th|thead|time|title|tr|tt|ul|video|"
    "[ovw]:[a-z]+"
)
# Nothing is given back once matched, and only a quoted value crosses a "<": searches stay linear.
_ATTRIBUTE = r"""\s*+[\w:.@-]++\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s<>]++)"""
_FLAG = "async|autoplay|controls|defer|disabled|hidden|itemscope|noshade|nowrap|open|selected"
_REST = rf"(?:\s++(?:{_FLAG})\b)*+(?:\s*+/?|\s++[\w:.@-]++\s*+=[^<>]*+)>"
_TAG = re.compile(
    rf"</?(?:(?P<inline>{_INLINE})|{_BLOCK}){_REST}"
    rf"|<[a-z][\w:-]*+(?=\s)(?:{_ATTRIBUTE})++\s*+/?>|</[a-z][\w:-]*+>|<!doctype[^<>]*+>"
    r"|<\?xml[^<>]*+>|<!\[CDATA\[|\]\]>",
    re.IGNORECASE,
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*+m")
_BREAK = re.compile(r"(?<=[\r\n>])(?:\\n)++")  # WooCommerce writes a line break as backslash, n
_HIDDEN = re.compile(r"<!--|<(script|style)(?:\s[^<>]*+)?>", re.IGNORECASE)
_ENTITY = re.compile(  # feeds often escape twice: &amp;nbsp;
    r"&(?:amp;)*+(?:[a-zA-Z][a-zA-Z0-9]{1,31};|#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|(?<=;))"
)


def strip_markup(text: str) -> str:
    """`text` without tags, comments, scripts, styles and colour codes, and with entities decoded.

    Only HTML's own tags go, and others that close or have attributes: `a < b`, `<5 kg` and
    `<name@example.com>` stay.
    """
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    if "\\n" in text:
        text = _BREAK.sub("\n", text)
    if "&" in text:
        text = _ENTITY.sub(_character, text)
    if "<" in text:
        text = _TAG.sub(lambda tag: "" if tag["inline"] and _joins(tag) else " ", _visible(text))
    return text


def _joins(tag: re.Match[str]) -> bool:
    """Whether an inline tag can go without a space. Two in a row are often two words."""
    return not (tag[0].startswith("</") and tag.string.startswith("<", tag.end()))


def _character(entity: re.Match[str]) -> str:
    name = re.sub("^&(?:amp;)*", "&", entity[0])
    if name.startswith("&#") or name[1:] in html.entities.html5:
        return html.unescape(name).replace("\xa0", " ")
    return name


def _visible(text: str) -> str:
    parts, at = [], 0
    unclosed = set()
    for opening in _HIDDEN.finditer(text):
        closer = f"</{opening[1].lower()}\\s*>" if opening[1] else "-->"
        if opening.start() < at or closer in unclosed:
            continue
        if closing := re.compile(closer, re.IGNORECASE).search(text, opening.end()):
            parts.append(text[at : opening.start()])
            at = closing.end()
        else:
            unclosed.add(closer)
    return " ".join([*parts, text[at:]])
