//! Keeps a file in step with a value that changes, while whoever changes it never waits for the disk.

use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// Does `work`, and saves `value` as it changes. Changes made during one save share the next. When this returns, the
/// last change is saved and no save is under way.
pub(super) async fn during<T: Clone + Send + Sync + 'static, R>(
    work: impl Future<Output = R>,
    mut value: watch::Receiver<T>,
    save: impl Fn(&T) + Send + Sync + 'static,
) -> R {
    let (done, save) = (CancellationToken::new(), Arc::new(save));
    let work = async {
        let _done = done.clone().drop_guard();
        work.await
    };
    let saving = async {
        loop {
            tokio::select! {
                biased;
                Ok(()) = value.changed() => {}
                () = done.cancelled() => return,
            }
            let (latest, save) = (value.borrow_and_update().clone(), save.clone());
            let _ = tokio::task::spawn_blocking(move || save(&latest)).await;
        }
    };
    tokio::join!(work, saving).0
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use std::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn changes_go_on_while_the_disk_is_busy_and_share_the_next_save() {
        let (value, saved) = (watch::Sender::new(0), watch::Sender::new(Vec::new()));
        let (free_the_disk, busy) = mpsc::channel::<()>();
        let (busy, disk) = (Mutex::new(busy), saved.clone());
        let save = move |number: &i32| {
            disk.send_modify(|saved| saved.push(*number));
            let _ = busy.lock().recv();
        };
        let work = async {
            value.send_replace(1);
            saved.subscribe().wait_for(|saved| !saved.is_empty()).await.unwrap();
            (2..=100).for_each(|number| _ = value.send_replace(number));
            drop(free_the_disk);
        };
        during(work, value.subscribe(), save).await;
        assert_eq!(*saved.borrow(), [1, 100]);
    }
}
