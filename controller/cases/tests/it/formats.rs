//! Whole files: which lines make one case, which request each means, and that the way of saving changes nothing.

use std::io::{Cursor, Write};

use tapproof_cases::{
    case::{Case, Extraction, Request},
    extract::{Options, from_bytes},
};

use crate::extract;

const FILES: [(&str, &str); 4] = [
    ("spec.md", include_str!("files/spec.md")),
    ("spec-zh.md", include_str!("files/spec-zh.md")),
    ("cart.feature", include_str!("files/cart.feature")),
    ("sheet.csv", include_str!("files/sheet.csv")),
];

fn meaning(case: &Case) -> String {
    let criteria: Vec<String> = case.criteria.iter().map(ToString::to_string).collect();
    let Case { feature, name, request, effects, expected, .. } = case;
    format!("[{feature}] {name}\n     {request}: {effects}\n     expects {expected:?} {criteria:?}")
}

/// All but the lines' numbers and quotes.
fn meanings(read: &Extraction) -> Vec<String> {
    read.cases.iter().map(|case| format!("{} {}", case.id, meaning(case))).collect()
}

#[test]
fn each_format_gives_its_cases_and_lists_the_rest() {
    for (name, text) in FILES {
        let read = extract(name, text);
        for case in &read.cases {
            assert_eq!(text.lines().nth(case.source.line - 1).unwrap().trim(), case.source.quote);
        }
        let cases = read.cases.iter().map(|case| format!("{:3}  {}", case.source.line, meaning(case)));
        let skipped =
            read.skipped.iter().map(|line| format!("{:3}  skipped {:?}: {}", line.line, line.text, line.reason));
        insta::assert_snapshot!(name, cases.chain(skipped).collect::<Vec<_>>().join("\n"));
    }
}

#[test]
fn a_file_gives_the_same_cases_however_it_was_saved() {
    for (name, text) in FILES {
        let (windows, plain) = (text.replace('\n', "\r\n"), extract(name, text).cases);
        let utf16 = format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [format!("\u{feff}{windows}").into_bytes(), text.replace('\n', "\r").into_bytes(), utf16] {
            assert_eq!(from_bytes(name, &bytes, &Options::default()).unwrap().cases, plain, "{name}");
        }
    }
}

#[test]
fn a_file_in_a_code_page_is_refused_with_what_to_do() {
    let error = from_bytes("a.csv", b"name\n\xb9\xba\xce\xef\xb3\xb5", &Options::default()).unwrap_err();
    assert!(error.message.starts_with("a.csv: line 2 is not UTF-8") && error.message.ends_with("as UTF-8"), "{error}");
}

#[test]
fn a_sheet_gives_the_same_cases_with_any_delimiter_title_or_gaps() {
    let (name, text) = FILES[3];
    let rows: Vec<_> =
        csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes()).into_records().collect();
    for (delimiter, above, saved_as) in
        [(b';', "sep=;\n", "a.csv"), (b'\t', "", "a.txt"), (b',', "Shop tests,,\n\n,,\n", "A.CSV")]
    {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(above.as_bytes().to_vec());
        rows.iter().for_each(|row| writer.write_record(row.as_ref().unwrap()).unwrap());
        let saved = String::from_utf8(writer.into_inner().unwrap()).unwrap().replace("\n3", "\n\n\n3");
        let read = extract(saved_as, &saved);
        assert_eq!(meanings(&read), meanings(&extract(name, text)), "{saved}");
        let line = |case: &Case| saved.lines().nth(case.source.line - 1).unwrap().trim().to_owned();
        assert!(read.cases.iter().all(|case| line(case) == case.source.quote));
    }
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    let refusal = |bytes: &[u8]| from_bytes("a.csv", bytes, &Options::default()).unwrap_err().message;
    assert!(refusal(b"PK\x03\x04").contains("workbook"));
    assert!(refusal(b"field,expected\na,shows \"r\xe9essayer\"").contains("line 2 is not UTF-8"));
    assert!(refusal(&vec![b'a'; (1 << 20) + 1]).contains("limit of 1048576 bytes"));
    let many = "`a`, `b`, `c`, `d`, `e`, `f`, `g`, `h`, `i` or `j` is 0, 1, 2, 3, 4, 5, 6, 7, 8 or 9\n".repeat(101);
    assert!(from_bytes("a.txt", many.as_bytes(), &Options::default()).err().unwrap().message.contains("10000 cases"));
}

#[test]
fn no_part_of_a_file_makes_it_panic() {
    for (name, text) in FILES {
        for (at, _) in text.char_indices().step_by(61) {
            extract(name, &text[at..]);
            extract("cut.txt", &text[..at]);
        }
    }
}

#[test]
fn a_scenario_that_goes_on_after_its_outcome_is_left_to_review() {
    let first = "Given `total` is null\nThen I see \"Empty\"\n";
    assert_eq!(extract("a.txt", first).cases[0].criteria.len(), 1);
    let read = extract("a.txt", &format!("{first}When I tap Shop\nThen I see \"Offers\"\nAnd I see \"Today\""));
    assert_eq!((read.cases[0].expected.as_str(), read.cases[0].criteria.len()), ("I see \"Empty\"", 0));
}

#[test]
fn a_cell_that_could_mean_two_things_gives_no_case() {
    let read = |row: &str| {
        let cases = extract("a.csv", &format!("api;field;value;status code\n{row}")).cases;
        String::from_iter(cases.iter().map(|case| case.effects.to_string()))
    };
    assert_eq!(
        [read("/a;n;1.5;"), read("/a;n;`12.000`;"), read("/a;;;503.0")],
        ["n set 1.5", "n set 12.0", "status 503"]
    );
    for row in ["/a;n;1,5;", "/a;n;12.000;", "/a;n;12\u{a0}000;", "/a;n;#DIV/0!;", "the cart;n;1;", "/a;n;1;;extra"] {
        assert_eq!(read(row), "", "{row}");
    }
}

#[test]
fn an_ignoring_tag_leaves_out_all_that_stands_under_it_and_nothing_else() {
    let read = |parts: &[&str]| {
        let cases = extract("a.feature", &parts.join("\n")).cases;
        Vec::from_iter(cases.iter().map(|case| case.effects.to_string())).join(", ")
    };
    let [a, b, c] = ["a", "b", "<f>"].map(|field| format!("Scenario: S\nGiven `{field}` is null\nThen I see \"A\""));
    assert_eq!(read(&["@ignore\nFeature: F", &a, &b, "Rule: R", &b, "Feature: G", &a]), "a null");
    assert_eq!(read(&["Feature: F\n@ignore", &a, "Given `c` is null\nThen I see \"C\"", &b]), "b null");
    assert_eq!(read(&["Feature: F\n@ignore\nRule: R", &a, &b, "Rule: S", &a]), "a null");
    assert_eq!(read(&["Feature: F", &c, "Examples:\n|f|\n|x|\n@ignore\nExamples:\n|f|\n|y|", &b]), "x null, b null");
}

#[test]
fn an_outline_that_would_fill_the_memory_is_refused() {
    let text = format!("Scenario Outline: S\nGiven {}\nExamples:\n|a|\n|{}|", "<a>".repeat(8400), "x".repeat(8400));
    let refusal = from_bytes("a.feature", text.as_bytes(), &Options::default()).err().unwrap();
    assert!(refusal.message.contains("over 64 MiB"), "{refusal}");
}

fn effects_of_row(row: &str) -> String {
    let cases = extract("a.csv", &format!("request,field,change,value,delay,expected\nGET /a,{row},")).cases;
    String::from_iter(cases.iter().map(|case| case.effects.to_string()))
}

#[test]
fn a_spreadsheets_capitals_mean_the_json_values() {
    let read = ["TRUE", "True", "FALSE", "NULL", r#""""TRUE""""#].map(|cell| effects_of_row(&format!("x,set,{cell},")));
    assert_eq!(read, ["x set true", "x set true", "x set false", "x null", "x set \"TRUE\""]);
    assert_eq!(effects_of_row("x,set,`TRUE`,"), "x set \"TRUE\"");
}

#[test]
fn a_delay_that_could_mean_two_things_gives_no_case() {
    let read = ["3000", "1.5 s", "3.000", "3.000 ms"].map(|cell| effects_of_row(&format!(",,,{cell}")));
    assert_eq!(read, ["3000 ms late", "1500 ms late", "", ""]);
}

#[test]
fn a_long_line_is_not_copied_for_each_of_many_cases_or_cells() {
    let (long, values) = ("x".repeat(700_000), "0, 1, 2, 3, 4, 5, 6, 7, 8 or 9");
    let cases = format!("note\tfield\tchange\n{long}\ta,b,c,d,e,f,g,h,i,j\t{values}");
    let cells = format!("note{}\n{long}{}", "\tdelay".repeat(100), "\tsoon".repeat(100));
    for text in [cases, cells] {
        let refusal = from_bytes("a.tsv", text.as_bytes(), &Options::default()).err().unwrap();
        assert!(refusal.message.contains("over 64 MiB"), "{refusal}");
    }
}

#[test]
fn a_scenario_does_not_run_without_a_step_whose_number_is_not_read() {
    let count = |step: &str| {
        let text = format!("Feature: F\nScenario: S\nGiven `total` is null\nAnd {step}\nThen I see \"X\"");
        extract("a.feature", &text).cases.len()
    };
    for step in [
        "the API responds after 1,500 ms",
        "the API returns 12,000",
        "price is 1,500",
        "a name of 1,500 characters",
        "the API responds after １５００ ms",
        "price is １５００",
        "name is １００ characters long",
    ] {
        assert_eq!(count(step), 0, "{step}");
    }
    assert_eq!(["I type 1,500", "my balance is 1,500"].map(count), [1, 1]);
}

/// A workbook of one sheet. `after` follows its rows.
fn workbook(rows: &[&[&str]], after: &str) -> Vec<u8> {
    let cell = |row: usize, (column, text): (char, &&str)| match text.parse::<f64>() {
        Ok(_) => format!(r#"<c r="{column}{row}"><v>{text}</v></c>"#),
        Err(_) => format!(r#"<c r="{column}{row}" t="inlineStr"><is><t>{text}</t></is></c>"#),
    };
    let row = |(number, cells): (usize, &&[&str])| {
        format!("<row>{}</row>", ('A'..).zip(*cells).map(|own| cell(number, own)).collect::<String>())
    };
    let sheet = format!(
        "<worksheet><sheetData>{}</sheetData>{after}</worksheet>",
        (1..).zip(rows).map(row).collect::<String>()
    );
    let link = |kind: &str, target: &str| {
        let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(r#"<Relationships><Relationship Id="rId1" Type="{kind}" Target="{target}"/></Relationships>"#)
    };
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", r#"<workbook><sheets><sheet name="Cart" r:id="rId1"/></sheets></workbook>"#.to_owned()),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/sheet1.xml")),
        ("xl/worksheets/sheet1.xml", sheet),
    ] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_workbook_gives_the_cases_of_its_csv_and_a_huge_or_broken_one_is_refused() {
    let read = |bytes: &[u8]| from_bytes("cart.XLSX", bytes, &Options::default());
    let rows: [&[&str]; 3] = [&["URL", "Field", "Value"], &["/api/cart", "total", "0"], &["", "count", "1.5"]];
    let csv = extract("cart.csv", "URL,Field,Value\n/api/cart,total,0\n/api/cart,count,1.5\n");
    let merged = read(&workbook(&rows, r#"<mergeCells><mergeCell ref="A2:A3"/></mergeCells>"#)).unwrap();
    assert_eq!(merged.cases.iter().map(meaning).collect::<Vec<_>>(), csv.cases.iter().map(meaning).collect::<Vec<_>>());
    assert_eq!(merged.cases.len(), 2);
    assert!(read(&workbook(&[&[&"x".repeat(2 << 20)]], "")).unwrap_err().message.contains("limits.plan_bytes"));
    assert!(read(&workbook(&rows, "")[..200]).unwrap_err().message.contains("not an .xlsx"));
}

#[test]
fn a_list_inside_a_step_is_part_of_its_case() {
    let text = "### TC-1: Server error\nSteps:\n1. Make /api/orders return 500\n2. Check these pages:\n   - Orders\n   - Addresses\n\n\
                Expected:\n- Shows \"Try again\"\n";
    let read = extract("orders.md", text);
    assert_eq!((read.cases.len(), read.skipped.len()), (1, 0), "{:?}", read.skipped);
}

/// The case that a row gives, as CSV and as Markdown alike, or else why it is skipped.
fn row_under(header: &str, row: &str) -> String {
    let read = |name, text: String| {
        let read = extract(name, &text);
        let case = read.cases.first().map(|case| format!("{}: {}", case.request, case.effects));
        case.unwrap_or_else(|| read.skipped[0].reason.clone())
    };
    let from_csv = read("a.csv", format!("{header}\n{row}\n").replace('|', "\t"));
    assert_eq!(read("a.md", format!("|{header}|\n|-|-|\n|{row}|\n")), from_csv, "{row}");
    from_csv
}

fn request_of_row(method: &str, host: &str, url: &str) -> String {
    let read = row_under("method|host|url|field|change", &format!("{method}|{host}|{url}|p|null"));
    read.trim_end_matches(": p null").to_owned()
}

#[test]
fn punctuation_is_no_part_of_a_method_host_path_or_field() {
    for method in ["POST.", "post:", "Post,", "POST。", "post；", "`post`", "(POST)", "HTTP POST"] {
        assert_eq!(request_of_row(method, "", "/a"), "POST /a", "{method}");
    }
    for url in ["post: /a", "post：/a", "POST./a", "POST/a", "POST /a.", "POST /a。", "POST /a,", "`POST /a`."] {
        assert_eq!(request_of_row("", "", url), "POST /a", "{url}");
    }
    for host in ["shop.test.", "shop.test；", "shop.test:"] {
        assert_eq!(request_of_row("GET", host, "/a"), "GET shop.test/a", "{host}");
    }
    assert_eq!(row_under("url|field|change", "/a|price。|null"), "/a: price null");
    let labelled = extract("a.md", "Method: get.\nAPI: https://shop.test/a.\n- `p` is null");
    assert_eq!(labelled.cases[0].request.to_string(), "GET shop.test/a");
    assert_eq!(Request::parse("GET."), Request::parse("GET"));
}

#[test]
fn a_host_path_or_title_may_look_like_a_method() {
    for (url, read) in [
        ("get.shop.test/a", "get.shop.test/a"),
        ("post:8080/a", "post:8080/a"),
        ("post/7", "/post/7"),
        ("GET /post", "GET /post"),
        ("GET post/delete", "GET /post/delete"),
        ("Posts /api/posts", "/api/posts"),
        ("PATH /a", "/a"),
        ("`/a?ids=1,`", "/a?ids=1,"),
    ] {
        assert_eq!(request_of_row("", "", url), read);
    }
}

#[test]
fn a_request_that_could_be_misread_is_skipped_with_its_cause() {
    for (method, host, url, cause) in [
        ("GTE.", "", "/a", "\"GTE\" is not a method; did you mean GET?"),
        ("pots", "", "/a", "did you mean POST?"),
        ("", "", "DEL https://shop.test/a", "did you mean DELETE?"),
        ("GET/POST", "", "/a", "several methods"),
        ("get, post", "", "/a", "several methods"),
        ("ＧＥＴ", "", "/a", "full-width"),
        ("GET", "TBD.", "/a", "not one request"),
        ("GET", "", "POST /a", "two methods, hosts or paths"),
        ("GET", "https://shop.test/v1", "/a", "two methods, hosts or paths"),
    ] {
        let read = request_of_row(method, host, url);
        assert!(read.contains(cause), "{method} {host} {url}: {read}");
    }
    let read = extract("a.md", "# Cart\nGET /cart\n- `p` is null\n# Pets\nPOTS /pets\n- `q` is null");
    assert!(read.skipped[0].reason.contains("did you mean POST?"));
    assert_eq!(read.cases[1].request.to_string(), "/pets");
}

#[test]
fn only_a_yes_or_an_empty_cell_leaves_a_row_enabled() {
    let read = |cell| row_under("url|field|change|enabled", &format!("/a|p|null|{cell}"));
    assert_eq!(["", "Yes.", "TRUE", "是", "✔\u{fe0f}"].map(read), ["/a: p null"; 5]);
    assert_eq!(["No.", "no。", "Disabled", "0.0", "停用", "✗"].map(read), ["it is switched off"; 6]);
    assert_eq!(["nein", "x", "ＮＯ"].map(read), ["it is not clear whether it is enabled; write yes or no"; 3]);
}

#[test]
fn a_status_code_counts_whatever_stands_around_it() {
    let read = |cell| row_under("url|field|change|status", &format!("/a|p|null|{cell}"));
    let cells = ["HTTP 503", "(503)", "'503", "`503`", "返回 503。", "503 (Service Unavailable)"];
    assert_eq!(cells.map(read), ["/a: p null, status 503"; 6]);
    assert_eq!(["Pass", "Failed (BUG-503)", "Error 2 of 5 runs", "HTTP 200", "200."].map(read), ["/a: p null"; 5]);
}

#[test]
fn a_quote_that_is_never_closed_does_not_hide_the_rows_after_it() {
    let read = extract("a.csv", "field,change,expected\na,null,fine\nb,null,\"no crash\nc,null,fine\n");
    assert_eq!((read.cases.len(), read.skipped.len(), read.skipped[0].line), (1, 1, 3));
    assert!(read.skipped[0].reason.contains("never closed"), "{:?}", read.skipped);
}

#[test]
fn a_value_keeps_the_joiners_that_spell_it() {
    for value in ["👩\u{200d}🔬", "می\u{200c}روم"] {
        let read = extract("a.csv", &format!("field,change,value\nna\u{200d}me,set,{value}"));
        let change = &read.cases[0].effects.changes[0];
        assert_eq!((change.path.as_str(), &change.value), ("name", &Some(value.into())));
    }
}
