//! Touches and keys land where they are aimed, once.

use std::time::Duration;

use tapproof_driver::Primitive;
use tapproof_plan::{Button, Key};
use tapproof_screen::{Screen, Visibility};
use tapproof_types::{
    error::Code,
    geometry::{Direction, Point},
};

use crate::phone::{HEAD, Phone, dump, named, refused, shows, tap_on};

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_tap_reaches_its_element_or_is_refused() {
    let mut phone = Phone::start().await;
    let button = "<button id=pay onclick=\"say('Paid')\" ondblclick=\"say('Twice')\">Pay</button>";

    let zoomed_out = phone.site.raw(&format!("{HEAD}<body><div style='margin:900px 0 0 800px'>{button}</div>"));
    phone.visit(zoomed_out).await;
    phone.tap("pay").await;
    assert!(shows(&phone.read().await, "Paid"), "the click's handler has run when the tap returns");
    phone.tap("pay").await;
    let screen = phone.read().await;
    assert!(!shows(&screen, "Twice"));
    let point = named(&screen, "pay").bounds.centre();
    phone.act(Primitive::Tap { point, times: 2, hold: None, key: None }).await;
    phone.sees("Twice").await;

    phone.show(&format!("{button}<div class=cover style=right:350px;bottom:700px;opacity:0></div>")).await;
    phone.tap("pay").await;
    assert!(shows(&phone.read().await, "Paid"));

    let screen = phone.show(&format!("{button}<div class=cover style=opacity:0></div>")).await;
    assert!(named(&screen, "pay").shielded);
    assert_eq!(refused(phone.driver.perform(&tap_on(named(&screen, "pay"))).await).0, Code::StaleObservation);

    let screen = phone.show(&format!("{button}<script>onkeydown = () => pay.textContent = 'Delete'</script>")).await;
    phone.act(Primitive::Press { key: Key::Escape }).await;
    assert_eq!(refused(phone.driver.perform(&tap_on(named(&screen, "pay"))).await).0, Code::StaleObservation);

    let beside = phone.show(button).await;
    let bounds = named(&beside, "pay").bounds;
    let point = Point { x: bounds.right() + 3, y: bounds.centre().y };
    phone.act(Primitive::Tap { point, times: 1, hold: None, key: None }).await;
    assert!(!shows(&phone.read().await, "Paid"), "a tap beside a button is not moved onto it");

    let screen = phone.show("<input id=box type=checkbox style=opacity:0>").await;
    assert_eq!((named(&screen, "box").visibility, named(&screen, "box").shielded), (Visibility::Transparent, false));
    phone.tap("box").await;
    assert_eq!(named(&phone.read().await, "box").checked, Some(true));

    phone.show("<div id=h></div><script>h.attachShadow({mode:'closed'}).innerHTML=`<button ontouchend=say('Touched')>In</button>`</script>").await;
    phone.tap("In").await;
    assert!(shows(&phone.read().await, "Touched"));

    // Each of these makes the page's first closed root after it has been read.
    for makes_it in [
        "document.documentElement.appendChild(document.createElement('div')).attachShadow({mode:'closed'}).append('Hi')",
        "h.attachShadow({mode:'closed'}).append('Hi')",
        "h.setHTMLUnsafe('<p><template shadowrootmode=closed>Hi</template>')",
        "h.append(Document.parseHTMLUnsafe('<p><template shadowrootmode=closed>Hi</template>').body.firstChild)",
        "frames[0].Element.prototype.attachShadow.call(h, {mode:'closed'}).append('Hi')",
        "Element.prototype.attachShadow.call(frames[0].document.body, {mode:'closed'}).append('Hi')",
        "frames[0].document.write('<p><template shadowrootmode=closed>Hi</template>'); h.append(frames[0].document.body.firstChild)",
        "const own = frames[0].Element.prototype.attachShadow; h.nextSibling.remove(); own.call(h, {mode:'closed'}).append('Hi')",
        "window.dispatchEvent = Reflect.apply = null; h.attachShadow({mode:'closed'}).append('Hi')",
        "h.attachShadow({mode:'open'}).setHTMLUnsafe('<p><template shadowrootmode=closed>Hi</template>')",
        "document.write('<p><template shadowrootmode=closed>Hi</template>'); document.close()",
    ] {
        phone.show(&format!("<button onclick=\"{makes_it}\">Go</button><div id=h></div><iframe></iframe>")).await;
        phone.tap("Go").await;
        assert!(shows(&phone.read().await, "Hi"), "{makes_it}");
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn keys_and_pickers_fill_a_form() {
    let mut phone = Phone::start().await;
    phone
        .show(
            "<form onsubmit=\"say('Sent'); return false\"><input id=mail type=email value=ada></form><input id=any>
            <p id=code>
            <input id=a maxlength=1 size=1><input id=b maxlength=1 size=1><input id=c maxlength=1 size=1></p>
            <script>code.oninput = ({target}) => setTimeout(() => target.nextElementSibling?.focus())</script>
            <select id=size onchange=say(value)><option>Small<option value=l>Large</select>
            <input id=level type=range max=10><input id=day type=date><div id=custom role=combobox>Pick</div>",
        )
        .await;
    let value = |screen: &Screen, id| named(screen, id).value.clone().unwrap();
    phone.tap("mail").await;
    phone.type_text("@x.tet").await;
    phone.act(Primitive::Press { key: Key::Left }).await;
    phone.type_text("s").await;
    phone.act(Primitive::Press { key: Key::Enter }).await;
    phone.tap("any").await;
    phone.type_text("Zoë 感冒 שלום 👍🏽").await;
    phone.tap("a").await;
    phone.type_text("407").await;
    let screen = phone.sees("Sent").await;
    assert_eq!(
        ["mail", "any", "a", "b", "c"].map(|id| value(&screen, id)),
        ["ada@x.test", "Zoë 感冒 שלום 👍🏽", "4", "0", "7"]
    );

    let select =
        |id, value: &str| Primitive::Select { element: Box::new(named(&screen, id).clone()), value: value.to_owned() };
    for (id, wanted) in [("size", "Large"), ("level", "7"), ("day", "2030-01-31")] {
        phone.act(select(id, wanted)).await;
        assert_eq!(value(&phone.read().await, id), wanted);
    }
    phone.sees("l").await;
    let (code, message) = refused(phone.driver.perform(&select("size", "Huge")).await);
    assert!(code == Code::ElementNotFound && message.contains(r#""Small", "Large""#), "{message}");
    assert_eq!(refused(phone.driver.perform(&select("level", "11")).await).0, Code::ActionFailed);
    assert_eq!(refused(phone.driver.perform(&select("custom", "x")).await).0, Code::UnsupportedAction);

    phone.tap("size").await;
    phone.tap("any").await;
    phone.act(Primitive::Clear { length: 1 }).await;
    assert_eq!(value(&phone.read().await, "any"), "", "a tapped select leaves no pop-up in the way");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn gestures_move_what_is_under_them() {
    let mut phone = Phone::start().await;
    let at = |x, y| Point { x, y };
    let duration = Duration::from_millis(200);
    let offset = |screen: &Screen, index: usize| screen.elements[index].scroll.unwrap().offset.unwrap().y;

    phone.show("<div id=list style=height:300px;overflow:auto><div style=height:500px>Row</div></div><p style=height:3000px>Rest").await;
    phone.act(Primitive::Scroll { from: at(100, 250), to: at(100, 127) }).await;
    let screen = phone.read().await;
    let list = named(&screen, "list").scroll.unwrap();
    assert_eq!((list.offset.unwrap().y, list.up, list.down, offset(&screen, 0)), (123, Some(true), Some(true), 0));
    phone.act(Primitive::Scroll { from: at(100, 250), to: at(100, 50) }).await;
    assert_eq!(named(&phone.read().await, "list").scroll.unwrap().down, Some(false));
    phone.act(Primitive::Swipe { from: at(100, 700), to: at(100, 400), duration }).await;
    phone.until(|screen| screen.settled && offset(screen, 0) > 250).await;

    let screen = phone
        .show("<p style=height:300px></p><button style=margin-left:160px onclick=\"textContent='Hit'\">Aim</button>")
        .await;
    let before = named(&screen, "Aim").bounds.width;
    phone.act(Primitive::Pinch { area: screen.size.rect(), scale: 2.0, duration }).await;
    phone.until(|screen| screen.settled && named(screen, "Aim").bounds.width > before * 3 / 2).await;
    phone.tap("Aim").await;
    phone.sees("Hit").await;

    let by_pointer =
        "<p id=from style=touch-action:none onpointerup=\"say(document.elementFromPoint(event.x, event.y).id)\">Card";
    let by_html = "<p id=from draggable=true ondragstart=\"event.dataTransfer.setData('text', 'bin')\">Card";
    for source in [by_pointer, by_html] {
        let bin = "<p id=bin style=height:200px ondragover='return false' ondrop=\"say(event.dataTransfer.getData('text'))\">Bin";
        let screen = phone.show(&format!("{source}{bin}")).await;
        let [from, to] = ["from", "bin"].map(|id| named(&screen, id).bounds.centre());
        phone.act(Primitive::Drag { from, to, duration }).await;
        let screen = phone.read().await;
        assert!(shows(&screen, "bin"), "{}", dump(&screen));
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_mouse_hovers_right_clicks_and_scrolls_and_a_chord_is_a_shortcut() {
    let mut phone = Phone::start().await;
    let page = "<style>*{overflow-anchor:none} #tip{display:none} #file:hover+#tip{display:block}</style>\
        <input id=name value=Ada>\
        <button id=file oncontextmenu=\"say('Menu');return false\">File</button><p id=tip>Opens a file</p>\
        <div style=position:absolute;width:1px;height:3000px></div>\
        <script>onscroll = () => say('At ' + scrollY)</script>";
    let point = named(&phone.show(page).await, "file").bounds.centre();
    phone.act(Primitive::Hover { point }).await;
    phone.sees("Opens a file").await;
    phone.act(Primitive::Click { point, button: Button::Right, times: 1, hold: None, key: None }).await;
    phone.sees("Menu").await;

    phone.tap("name").await;
    for chord in ["end", "shift+home", "shift+b", "ctrl+b", "+", "left", "forward_delete", "-"] {
        phone.act(Primitive::Chord { chord: chord.parse().unwrap() }).await;
    }
    assert_eq!(named(&phone.read().await, "name").value.as_deref(), Some("B-"));

    phone.act(Primitive::Wheel { point, direction: Direction::Down, notches: 3 }).await;
    phone.until(|screen| screen.elements.iter().any(|element| element.name() == Some("At 300"))).await;
}
