"""Writes small PDF and DOCX files."""

import io
import zipfile
from xml.sax.saxutils import escape

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
PACKAGE = "http://schemas.openxmlformats.org/package/2006"
KINDS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
PICTURE = b"q 500 0 0 700 50 50 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI Q"


def pdf(*pages):
    """A page is its text, or None for a picture."""
    kids = b" ".join(b"%d 0 R" % (4 + 2 * i) for i in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count %d/Kids[%s]/MediaBox[0 0 595 842]>>" % (len(pages), kids),
        b"<</Type/Font/Subtype/Type1/BaseFont/Courier/Encoding/WinAnsiEncoding>>",
    ]
    for page in pages:
        lines = [line.encode("cp1252").hex().encode() for line in (page or "").splitlines()]
        shown = b"BT /F 10 Tf 12 TL 50 800 Td %s ET" % b" ".join(b"<%s> '" % x for x in lines)
        stream = PICTURE if page is None else shown
        objects += [
            b"<</Type/Page/Parent 2 0 R/Resources<</Font<</F 3 0 R>>>>/Contents %d 0 R>>"
            % (len(objects) + 2),
            b"<</Length %d>>\nstream\n%s\nendstream" % (len(stream), stream),
        ]
    body, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, each in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, each)
    trailer = b"trailer\n<</Size %d/Root 1 0 R>>\n" % (len(objects) + 1)
    return body + table + trailer + b"startxref\n%d\n%%%%EOF\n" % len(body)


def run(text, settings=""):
    return f'<w:r><w:rPr>{settings}</w:rPr><w:t xml:space="preserve">{escape(text)}</w:t></w:r>'


def paragraph(text, settings=""):
    return f"<w:p><w:pPr>{settings}</w:pPr>{run(text)}</w:p>"


def paragraphs(text):
    return "".join(map(paragraph, text.splitlines()))


def table(*rows):
    cells = (
        "".join(f"<w:tc>{paragraphs(cell) or '<w:p/>'}</w:tc>" for cell in row) for row in rows
    )
    return f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>"


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return out.getvalue()


def links(targets):
    each = (f'<Relationship Id="{k}" Type="{KINDS}/{k}" Target="{v}"/>' for k, v in targets.items())
    return f'<Relationships xmlns="{PACKAGE}/relationships">{"".join(each)}</Relationships>'


def docx_parts(body, main="document.xml", **parts):
    """`parts` are by their kind, such as header or numbering."""
    roots = {"header": "hdr", "footer": "ftr"}
    files = {
        "_rels/.rels": links({"officeDocument": f"/word/{main}"}),
        f"word/{main}": f"<w:document {WORD}><w:body>{body}</w:body></w:document>",
        f"word/_rels/{main}.rels": links({kind: f"{kind}.xml" for kind in parts}),
    }
    for kind, content in parts.items():
        root = roots.get(kind, kind)
        files[f"word/{kind}.xml"] = f"<w:{root} {WORD}>{content}</w:{root}>"
    return files


def docx(body, **parts):
    return zipped(docx_parts(body, **parts))


def numbered(text, level, list_id=1):
    return paragraph(
        text, f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{list_id}"/></w:numPr>'
    )


def contract():
    """The parts of a file with most of what Word can put in one."""
    levels = [("decimal", "%1."), ("decimal", "%1.%2"), ("lowerLetter", "(%3)")]
    levels += [("upperRoman", "%4"), ("bullet", "\uf0b7")]
    rules = "".join(
        f'<w:lvl w:ilvl="{i}"><w:start w:val="{4 if i == 3 else 1}"/><w:numFmt w:val="{kind}"/>'
        f'<w:lvlText w:val="{label}"/></w:lvl>'
        for i, (kind, label) in enumerate(levels)
    )
    numbering = (
        f'<w:abstractNum w:abstractNumId="7">{rules}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="7"/></w:num>'
        '<w:num w:numId="2"><w:abstractNumId w:val="7"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride></w:num>'
    )
    styles = (
        '<w:style w:styleId="Base"><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr></w:style>'
        '<w:style w:styleId="Clause"><w:basedOn w:val="Base"/></w:style>'
    )
    clause, box = '<w:pStyle w:val="Clause"/>', f"<w:txbxContent>{paragraph('Box')}</w:txbxContent>"
    body = [
        paragraph("Rent", f'{clause}<w:tabs><w:tab w:pos="9"/></w:tabs>'),
        numbered("Monthly", 1),
        numbered("in euros", 2),
        numbered("by transfer", 2),
        numbered("four", 3),
        numbered("point", 4),
        f"<w:p>{run('It is ')}<w:del><w:r><w:delText>900</w:delText></w:r></w:del>",
        f"<w:ins>{run('9')}{run('50 €')}</w:ins>{run('secret', '<w:vanish/>')}",
        f"<w:moveFrom>{run('moved')}</w:moveFrom><w:r><w:instrText>PAGE</w:instrText></w:r>",
        '<w:r><w:footnoteReference w:id="2"/><w:br w:type="page"/></w:r></w:p>',
        f"<w:p><w:pPr>{clause}</w:pPr><w:r><w:lastRenderedPageBreak/><w:t>Term</w:t></w:r></w:p>",
        numbered("Two years", 1),
        table(["Item", "Note", "Sum"], ["Keys\nand card", "", "<20"]),
        '<mc:AlternateContent xmlns:mc="mc">',
        f"<mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></mc:AlternateContent>",
        numbered("Annex", 0, list_id=2),
    ]
    notes = (
        f'<w:footnote w:type="separator" w:id="0">{paragraph("---")}</w:footnote>'
        f'<w:footnote w:id="2">{paragraph(" Before tax.")}</w:footnote>'
    )
    return docx_parts(
        "".join(body),
        main="document2.xml",
        header=paragraph("Weir & Sons"),
        footer=paragraph("Leith"),
        footnotes=notes,
        numbering=numbering,
        styles=styles,
    )
