//! Rust's locks. slow() sleeps with the lock held, quick() waits for it, and a pool idles.
//! Usage: rustlocks mutex|rwlock|parking_lot
use std::sync::mpsc::{channel, sync_channel};
use std::sync::{Condvar, Mutex, RwLock};
use std::thread::{sleep, spawn};
use std::time::Duration;

static MUTEX: Mutex<u64> = Mutex::new(0);
static RWLOCK: RwLock<u64> = RwLock::new(0);
static PARKED: parking_lot::Mutex<u64> = parking_lot::const_mutex(0);

fn pause(ms: u64) {
    sleep(Duration::from_millis(ms));
}

#[inline(never)]
fn slow(form: &str) {
    if form == "mutex" {
        let _guard = MUTEX.lock().unwrap();
        pause(20);
    } else if form == "rwlock" {
        let _guard = RWLOCK.write().unwrap();
        pause(20);
    } else {
        let _guard = PARKED.lock();
        pause(20);
    }
    pause(10);
}

#[inline(never)]
fn quick(form: &str, writes: bool) {
    match form {
        "mutex" => *MUTEX.lock().unwrap() += 1,
        "rwlock" if writes => *RWLOCK.write().unwrap() += 1,
        "rwlock" => assert!(*RWLOCK.read().unwrap() < u64::MAX),
        _ => *PARKED.lock() += 1,
    }
    pause(1);
}

fn main() {
    let form: &'static str = Box::leak(std::env::args().nth(1).unwrap().into_boxed_str());
    for writes in [false, true] {
        spawn(move || loop {
            quick(form, writes)
        });
    }
    spawn(|| {
        let (mutex, wakeup) = (Mutex::new(()), Condvar::new());
        drop(wakeup.wait_while(mutex.lock().unwrap(), |_| true));
    });
    spawn(|| {
        let (mutex, wakeup) = (parking_lot::Mutex::new(()), parking_lot::Condvar::new());
        wakeup.wait(&mut mutex.lock());
    });
    // A worker that waits for jobs, and a producer that waits for room.
    let (_jobs, inbox) = channel::<u64>();
    spawn(move || inbox.recv());
    let (outbox, _results) = sync_channel(0);
    spawn(move || outbox.send(0));
    println!("ready");
    loop {
        slow(form);
    }
}
