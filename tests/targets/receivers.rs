//! Workers that share one channel's receiver behind a mutex, and have little to do.
use std::sync::{mpsc, Arc, Mutex};
use std::{env, thread, time::Duration};

fn main() {
    let pause_ms = env::args().nth(1).unwrap().parse().unwrap();
    let (sender, receiver) = mpsc::channel::<u64>();
    let receiver = Arc::new(Mutex::new(receiver));
    for _ in 0..4 {
        let receiver = Arc::clone(&receiver);
        thread::spawn(move || loop {
            let job = receiver.lock().unwrap().recv().unwrap();
            thread::sleep(Duration::from_micros(job));
        });
    }
    println!("ready");
    loop {
        thread::sleep(Duration::from_millis(pause_ms));
        sender.send(200).unwrap();
    }
}
