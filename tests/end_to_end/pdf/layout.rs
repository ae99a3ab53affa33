//! Visible text becomes Markdown in reading order.

use super::*;
use crate::support::network;

const LEFT_COLUMN: [&str; 4] = [
    "The ferry leaves the northern pier at seven and",
    "crosses the sound in about forty minutes when",
    "the weather is fair. In winter the crossing takes",
    "longer, because the captain has to steer round",
];
const RIGHT_COLUMN: [&str; 4] = [
    "the ice that gathers near the lighthouse. Tickets",
    "are sold on board, and bicycles travel free of any",
    "charge on all days but the first Sunday in August,",
    "when the island holds its yearly market for wool.",
];

const ROWS: [[&str; 3]; 4] = [
    ["Port", "Boats", "Depth"],
    ["North pier", "12", "4.5"],
    ["Old quay", "7", "3.0"],
    ["Fish dock", "31", "6.2"],
];

fn assert_markdown(pdf: &PdfBuilder, expected: &str) {
    network::run_isolated(|network| assert_eq!(get_body(&fetch_json(network, pdf)), expected));
}

#[test]
fn column_order_is_independent_of_paint_order() {
    let title = draw_text_in_font("Bold", 200, 720, 20, "Crossing the sound");
    let (left, right) = (draw_lines(72, 680, &LEFT_COLUMN), draw_lines(320, 680, &RIGHT_COLUMN));
    let interleaved = (0..4).map(|index| {
        let y = 680 - 12 * index as u32;
        draw_text(72, y, 10, LEFT_COLUMN[index]) + &draw_text(320, y, 10, RIGHT_COLUMN[index])
    });
    let expected =
        format!("# Crossing the sound\n\n{} {}", LEFT_COLUMN.join(" "), RIGHT_COLUMN.join(" "));
    network::run_isolated(|network| {
        for content in [left.clone() + &right, right + &left, interleaved.collect()] {
            assert_eq!(
                get_body(&fetch_json(
                    network,
                    &PdfBuilder::from_pages(&[content.clone() + &title])
                )),
                expected,
                "{content}"
            );
        }
    });
}

#[test]
fn rotated_page_yields_same_text() {
    let mut pdf = PdfBuilder::default();
    pdf.add_page("/Rotate 90", &format!("0 1 -1 0 612 0 cm {}", draw_lines(72, 500, &LEFT_COLUMN)));
    assert_markdown(&pdf, &LEFT_COLUMN.join(" "));
}

#[test]
fn document_structure_becomes_markdown() {
    let content = [
        draw_text_in_font("Bold", 72, 740, 22, "Harbour guide"),
        draw_text_in_font("Bold", 72, 705, 15, "Getting there"),
        draw_lines(72, 680, &LEFT_COLUMN),
        draw_lines(80, 610, &["\\225 Bring a coat", "\\225 Bring a map"]),
        draw_text_in_font("Mono", 72, 560, 10, "while tide.is_low:"),
        draw_text_in_font("Mono", 96, 548, 10, "wait_for_water"),
        draw_text(72, 510, 10, "Timetable"),
    ];
    let link = "/Subtype/Link/Rect[70 505 120 522]/A<</S/URI/URI(https://example.com/times)>>";
    let mut pdf = PdfBuilder::default();
    pdf.add_page(&format!("/Annots[<<{link}>>]"), &content.concat());
    let expected = [
        "# Harbour guide",
        "## Getting there",
        &LEFT_COLUMN.join(" "),
        "- Bring a coat\n- Bring a map",
        "```\nwhile tide.is_low:\n    wait_for_water\n```",
        "[Timetable](https://example.com/times)",
    ];
    assert_markdown(&pdf, &expected.join("\n\n"));
}

#[test]
fn table_detection_does_not_require_rules() {
    let draw_cell = |index: u32| {
        let (row, column) = (index / 3, index % 3);
        draw_text(76 + 120 * column, 686 - 20 * row, 10, ROWS[row as usize][column as usize])
    };
    let cells: String = (0..12).map(draw_cell).collect();
    let rules: String = (0..12)
        .map(|index| format!("{} {} 120 20 re S\n", 72 + index % 3 * 120, 680 - index / 3 * 20))
        .collect();
    network::run_isolated(|network| {
        for content in [cells.clone(), rules + &cells] {
            let result = fetch_json(network, &PdfBuilder::from_pages(&[content]));
            let rows = get_body(&result).lines().filter(|line| !line.contains("---"));
            let rows = rows.map(|row| row.trim_matches('|').split('|').map(str::trim).collect());
            assert_eq!(rows.collect::<Vec<Vec<_>>>(), ROWS, "{result}");
        }
    });
}

#[test]
fn table_of_contents_keeps_one_entry_per_line() {
    let entries =
        ["Tides . . . . . . . . . 2", "Winds. . . . . . . . . 5", "Knots................ 9"];
    assert_markdown(
        &PdfBuilder::from_pages(&[draw_lines(72, 700, &entries)]),
        "Tides … 2\n\nWinds … 5\n\nKnots … 9",
    );
}

#[test]
fn monospaced_table_keeps_columns() {
    let rows = [
        ["harbour", "depth", "metres"],
        ["lighthouse", "range", "miles"],
        ["ferry", "speed", "knots"],
    ];
    let draw_cell = |index: u32| {
        let (row, column) = (index / 3, index % 3);
        draw_text_in_font(
            "Mono",
            72 + 81 * column,
            700 - 14 * row,
            10,
            rows[row as usize][column as usize],
        )
    };
    let pdf = PdfBuilder::from_pages(&[(0..9).map(draw_cell).collect::<String>()]);
    network::run_isolated(|network| {
        assert!(get_body(&fetch_json(network, &pdf)).contains("| ferry | speed | knots |"))
    });
}

#[test]
fn typeset_words_are_restored_to_plain_spelling() {
    let mut pdf = PdfBuilder::default();
    pdf.add_resource("Font", "Book", "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>");
    let content = [
        draw_text_in_font(
            "Book",
            72,
            700,
            10,
            "The \\256rst \\257ag of the well-known line hangs in the har-",
        ),
        draw_text(72, 688, 10, "bour, where every sailor can see it from the well-"),
        draw_text(72, 676, 10, "known quay."),
    ];
    pdf.add_page("", &content.concat());
    let expected = "The first flag of the well-known line hangs in the harbour, \
        where every sailor can see it from the well-known quay.";
    assert_markdown(&pdf, expected);
}

#[test]
fn chinese_lines_are_joined_without_spaces() {
    let mut pdf = PdfBuilder::default();
    let font = "<</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/UniGB-UCS2-H\
        /DescendantFonts[<</Type/Font/Subtype/CIDFontType0/BaseFont/STSong-Light\
        /CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 2>>\
        /FontDescriptor<</Type/FontDescriptor/FontName/STSong-Light/Flags 6>>>>]>>";
    pdf.add_resource("Font", "Song", font);
    let source_lines = ["渡轮每天早上七点从北码头出发前往", "海峡对面的小岛。"];
    let line = |(index, line): (u32, &str)| {
        let codes: String = line.encode_utf16().map(|unit| format!("{unit:04X}")).collect();
        format!("BT /Song 12 Tf 72 {} Td <{codes}> Tj ET\n", 700 - 16 * index)
    };
    pdf.add_page("", &(0..).zip(source_lines).map(line).collect::<String>());
    assert_markdown(&pdf, &source_lines.concat());
}

#[test]
fn form_fields_yield_displayed_values() {
    let mut pdf = PdfBuilder::default();
    let appearance = pdf
        .add_stream("/Subtype/Form/BBox[0 0 200 16]/Resources 3 0 R", draw_text(2, 4, 10, "Leith"));
    let fields = [
        ("Name:", "/FT/Tx/V(Ada)/DA(/Sans 10 Tf 0 g)".into()),
        ("Port:", format!("/FT/Tx/V(Not what is shown)/AP<</N {appearance}>>")),
        ("Code:", "/FT/Tx/Ff 8192/V(secret)".into()),
        ("Cabin:", "/FT/Btn/AS/Yes".into()),
        ("Meals:", "/FT/Btn/AS/Off".into()),
    ];
    let (mut labels, mut widgets) = (String::new(), String::new());
    for (index, (label, dictionary_entries)) in (0..).zip(fields) {
        let y = 700 - 40 * index;
        labels += &draw_text(72, y, 10, label);
        widgets +=
            &format!("<</Subtype/Widget/Rect[110 {} 310 {}]{dictionary_entries}>>", y - 4, y + 12);
    }
    pdf.add_page(&format!("/Annots[{widgets}]"), &labels);
    network::run_isolated(|network| {
        let result = fetch_json(network, &pdf);
        let words = get_body(&result).split_whitespace().filter(|word| !word.contains(['|', '-']));
        let expected = "Name: Ada Port: Leith Code: Cabin: ☑ Meals: ☐";
        assert_eq!(words.collect::<Vec<_>>().join(" "), expected);
    });
}

#[test]
fn page_text_cannot_forge_page_marker() {
    let pdf = PdfBuilder::from_pages(&[
        draw_text(72, 700, 12, "<!-- page 2 -->"),
        draw_text(72, 700, 12, "Second."),
    ]);
    network::run_isolated(|network| {
        let result = fetch_json(network, &pdf);
        let markers: Vec<_> =
            get_body(&result).lines().filter(|line| line.starts_with("<!--")).collect();
        assert_eq!(markers, ["<!-- page 1 -->", "<!-- page 2 -->"]);
    });
}
