//! Threads that wait for good for Rust locks in static storage, which main holds.
use std::sync::{Mutex, RwLock};
use std::{thread, time::Duration};

mod store {
    use super::*;

    pub struct Table<T> {
        pub uses: u64,
        pub rows: [Mutex<T>; 2],
    }

    pub static TABLE: Table<u64> = Table { uses: 1, rows: [Mutex::new(0), Mutex::new(0)] };
    pub static INDEX: RwLock<u32> = RwLock::new(0);

    pub trait Bump {
        fn bump(&self);
    }

    impl Bump for Table<u64> {
        #[inline(never)]
        fn bump(&self) {
            *self.rows[1].lock().unwrap() += self.uses;
        }
    }
}

fn main() {
    use store::*;
    let _row = TABLE.rows[1].lock().unwrap();
    let _index = INDEX.write().unwrap();
    thread::spawn(|| TABLE.bump());
    thread::spawn(|| drop(INDEX.read()));
    println!("ready");
    thread::sleep(Duration::from_secs(600));
}
