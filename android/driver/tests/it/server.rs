//! What the real adb server cannot be made to show here: USB states, an emulator's console, and nonsense.

use std::path::Path;

use tapproof_android::AndroidProvider;
use tapproof_driver::Provider;
use tapproof_types::{
    device::{DeviceKind, DeviceStatus},
    error::Code,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

/// Returns the loopback port on which `attend` gets every connection.
async fn listen<F: Future<Output: Send> + Send + 'static>(attend: impl Fn(TcpStream) -> F + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
    let port = listener.local_addr().expect("an address").port();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(attend(socket));
        }
    });
    port
}

async fn answering(answer: String, sdk: &Path) -> AndroidProvider {
    let port = listen(move |mut socket| {
        let answer = answer.clone();
        async move {
            socket.read_exact(&mut [0; 18]).await?;
            socket.write_all(answer.as_bytes()).await
        }
    });
    provider(format!("tcp:{}", port.await), sdk, true)
}

async fn listing(rows: &str, sdk: &Path) -> AndroidProvider {
    answering(format!("OKAY{:04x}{rows}", rows.len()), sdk).await
}

fn provider(server: String, sdk: &Path, enabled: bool) -> AndroidProvider {
    let sdk = sdk.display().to_string();
    let (enabled, timeout) = (("enabled", enabled.to_string()), ("reconnect_timeout", "0s".to_owned()));
    crate::provider([("adb_server", server), ("sdk", sdk.clone()), ("avd_home", sdk), enabled, timeout])
}

#[tokio::test]
async fn a_phone_that_cannot_be_used_is_listed_with_its_remedy() {
    let sdk = tempfile::tempdir().unwrap();
    let rows =
        "A1 unauthorized usb:1-1\nB2 no permissions (missing udev rules?); see [x] usb:1-2\nC3 offline\nD4 recovery\n";
    let provider = listing(rows, sdk.path()).await;
    let (checks, devices) = (provider.doctor().await, provider.devices().await);
    assert_eq!(devices.len(), 4);
    for (device, remedy) in devices.iter().zip(["Allow USB debugging", "udev", "adb reconnect", "restart it"]) {
        assert_eq!((device.status, device.kind), (DeviceStatus::Unavailable, DeviceKind::Physical));
        assert!(device.note.as_ref().unwrap().contains(remedy), "{device:?}");
        assert!(checks.iter().any(|check| !check.ok && check.remedy.as_ref().unwrap().contains(remedy)));
        assert!(provider.open(&device.id, &|_| ()).await.err().unwrap().hint.unwrap().contains(remedy));
        assert_eq!(provider.shutdown(&device.id).await.unwrap_err().code, Code::UnsupportedAction);
    }
}

#[tokio::test]
async fn an_emulator_has_its_avds_name_before_android_is_up() {
    let console = listen(|socket| async {
        let mut socket = BufReader::new(socket);
        socket.write_all(b"Android Console: Authentication required\r\nOK\r\n").await?;
        let mut command = String::new();
        socket.read_line(&mut command).await?;
        socket.write_all(if command == "avd name\n" { b"Pixel_8\r\nOK\r\n" } else { b"KO: unknown command\r\n" }).await
    });
    let sdk = tempfile::tempdir().unwrap();
    std::fs::create_dir(sdk.path().join("emulator")).unwrap();
    for file in ["emulator/emulator", "Pixel_8.ini", "Tablet.ini"] {
        std::fs::write(sdk.path().join(file), "").unwrap();
    }
    let provider = listing(&format!("emulator-{} offline\n", console.await), sdk.path()).await;
    // Unlike a listing, this waits for the console however slow the machine is.
    provider.doctor().await;
    let devices: Vec<_> = provider.devices().await.iter().map(|it| format!("{} {}", it.id, it.status)).collect();
    assert_eq!(devices, ["Pixel_8 unavailable", "Tablet stopped"]);
}

#[tokio::test]
async fn a_host_without_working_tools_lists_nothing_and_doctor_says_why() {
    let sdk = tempfile::tempdir().unwrap();
    let nowhere = format!("localfilesystem:{}/none", sdk.path().display());
    for (provider, advice) in [
        (provider(nowhere, sdk.path(), true), "adb was not found"),
        (provider("tcp:soon".into(), sdk.path(), true), "android.adb_server"),
        (answering("HTTP/1.1 400".into(), sdk.path()).await, "another program holds that port"),
        (answering("OKAYffffcut".into(), sdk.path()).await, "adb kill-server"),
    ] {
        assert!(provider.devices().await.is_empty());
        assert!(provider.doctor().await[0].remedy.as_ref().unwrap().contains(advice), "{advice}");
    }
}

#[tokio::test]
async fn a_server_that_never_answers_does_not_hold_up_a_listing_and_off_means_off() {
    let sdk = tempfile::tempdir().unwrap();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    let address = format!("tcp:{}", silent.local_addr().unwrap());
    let off = provider(address.clone(), sdk.path(), false);
    assert!(off.devices().await.is_empty() && off.doctor().await[0].ok);
    assert!(silent.accept().is_err());
    assert!(provider(address, sdk.path(), true).devices().await.is_empty());
    assert!(silent.accept().is_ok());
}
