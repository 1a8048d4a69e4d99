//! A read says what a person would see.

use tapproof_screen::{Element, Role, Screen, Visibility};

use crate::phone::{Phone, dump, named};

/// Every text, with a mark unless it is visible: `~` transparent, `#` covered, `>` off the screen.
fn texts(screen: &Screen) -> String {
    let marked = |element: &Element| {
        let mark = match element.visibility {
            Visibility::Visible => "",
            Visibility::Transparent => "~",
            Visibility::Covered => "#",
            Visibility::OffScreen => ">",
        };
        Some(format!("{mark}{}", element.text.as_ref()?))
    };
    screen.elements.iter().filter_map(marked).collect::<Vec<_>>().join("|")
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn text_is_read_as_it_is_drawn() {
    let mut phone = Phone::start().await;
    let mut wrong = Vec::new();
    for case in include_str!("texts.txt").lines().filter(|line| !line.is_empty() && !line.starts_with("//")) {
        let (body, wanted) = case.rsplit_once(" =>").unwrap();
        let seen = texts(&phone.show(body).await).replace('\n', "\\n");
        if seen != wanted.trim() {
            wrong.push(format!("{case}\n  but saw {seen}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn controls_have_their_roles_values_and_rows() {
    let mut phone = Phone::start().await;
    let screen = phone
        .show(
            "<form><label for=name>Name</label><input id=name name=id value=Ada placeholder=Who>
            <input id=pin type=password value=1234><textarea id=note>Hi</textarea>
            <div id=editor contenteditable><p>Draft</p></div><label><input id=agree type=checkbox checked> Agree</label>
            <select id=size><option>S<option selected value=m>Medium</select><input type=submit value=Send disabled></form>
            <div><span>Tea</span> <button id=remove>Remove</button></div><div>Jam</div>
            <div style=cursor:pointer><b>Card</b></div><a href=#><img alt=Home width=20 height=20></a>",
        )
        .await;
    let field = |name| {
        let element = named(&screen, name);
        (element.role, element.text.as_deref(), element.value.as_deref())
    };
    assert_eq!(field("name"), (Role::TextField, None, Some("Ada")));
    assert_eq!(field("pin"), (Role::SecureTextField, None, Some("••••")));
    assert_eq!(field("note"), (Role::TextView, None, Some("Hi")));
    assert_eq!(field("editor").0, Role::TextView);
    assert_eq!(field("agree"), (Role::Checkbox, None, Some("On")));
    assert_eq!(field("size"), (Role::Picker, None, Some("Medium")));
    assert_eq!(field("Send"), (Role::Button, Some("Send"), None));
    assert_eq!(field("Home").0, Role::Link);
    assert_eq!(texts(&screen), "Name|Agree|Send|Tea|Remove|Jam|Card");
    assert_eq!(
        (named(&screen, "name").label.as_deref(), named(&screen, "name").hint.as_deref()),
        (Some("Name"), Some("Who"))
    );
    assert_eq!(&screen.elements[named(&screen, "Agree").label_for.unwrap()], named(&screen, "agree"));
    assert!(!named(&screen, "Send").enabled && named(&screen, "Card").clickable);
    assert_eq!(named(&screen, "Tea").parent, named(&screen, "remove").parent);
    assert_ne!(named(&screen, "Jam").parent, named(&screen, "remove").parent);
    assert!(screen.elements.iter().all(|element| !element.shielded), "{}", dump(&screen));

    let again = phone.show("<input id=name>").await;
    assert_ne!(named(&again, "name").key, named(&screen, "name").key);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn frames_are_placed_clipped_and_covered_by_their_parent() {
    let mut phone = Phone::start().await;
    let inner = "<button onclick=\"textContent='Saved'\">Save</button><input id=field><p style=margin-top:300px>Deep";
    for url in [phone.site.page(inner), phone.site.foreign_page(inner)] {
        let frame = format!("<iframe src={url} style='margin:90px 30px;border:7px solid'></iframe>");
        assert_eq!(texts(&phone.show(&frame).await), "Save|>Deep");
        phone.tap("Save").await;
        assert_eq!(texts(&phone.read().await), "Saved|>Deep");
        phone.tap("field").await;
        phone.type_text("hello").await;
        let screen = phone.read().await;
        assert!(named(&screen, "field").focused);
        assert_eq!(named(&screen, "field").value.as_deref(), Some("hello"));

        let veiled = phone.show(&format!("{frame}<div class=cover style=pointer-events:none></div>")).await;
        assert_eq!(texts(&veiled), "#Save|>Deep");
        let shielded = phone.show(&format!("{frame}<div class=cover style=background:none></div>")).await;
        assert!(named(&shielded, "Save").shielded && texts(&shielded) == "Save|>Deep");
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_read_stops_at_its_limits_names_them_and_still_finds_what_covers_the_page() {
    let mut phone = Phone::start().await;
    let (rows, breaks) = ("${'<div>Row</div>'.repeat(21000)}", "${'<br>'.repeat(81000)}");
    let more = "${'<div>More</div>'.repeat(500)}";
    let veil = "<div class=cover style='pointer-events:none'></div>";
    // The walk would name this limit too if it went on past the rows.
    let deep = "<div id=deep></div>";
    let deepen = "for (let n = 0, box = document.getElementById('deep'); box && n < 700; n++)
        (box = box.appendChild(document.createElement('div'))).append('Level')";
    for (rest, limit, visibility) in [
        (format!("{rows}{deep}{more}"), "over 20000 elements", Visibility::Visible),
        (format!("{breaks}{veil}"), "over 80000 nodes", Visibility::Covered),
        (format!("{breaks}<div class=cover></div>{more}"), "over 80000 nodes", Visibility::Covered),
        (deep.to_owned(), "more than 600 deep", Visibility::Visible),
    ] {
        let url = phone.site.page(&format!("<script>document.body.innerHTML = `<p>Top</p>{rest}`; {deepen}</script>"));
        phone.act(tapproof_driver::Primitive::OpenUrl { url }).await;
        let screen = phone.until(|screen| screen.truncated).await;
        let mut scrolls = screen.elements.iter().filter_map(|element| element.scroll);
        assert!(scrolls.all(|scroll| !scroll.recycled), "{limit}");
        let cuts = screen.doubts.iter().filter(|doubt| doubt.kind == tapproof_screen::doubt::DoubtKind::CutShort);
        let cuts: Vec<&str> = cuts.map(|doubt| doubt.message.as_str()).collect();
        assert!(cuts.len() == 1 && cuts[0].contains(limit), "{cuts:?}");
        assert_eq!((named(&screen, "Top").visibility, screen.crashes.len()), (visibility, 0), "{limit}");
    }
}
