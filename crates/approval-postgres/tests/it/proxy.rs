//! A loopback relay in front of a test's cluster, which fails once, at the next request that holds a given word.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use approval_postgres::testing::Cluster;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// The request never arrives, and both ends learn that the connection is gone.
    LoseRequest,
    /// The request is carried out, and the connection ends in place of the answer.
    LoseAnswer,
    /// The client learns at once that the connection is gone, and the request arrives later.
    DeliverLate,
    /// Nothing more passes, and neither end is told.
    GoSilent,
}

struct Trap {
    word: &'static str,
    fault: Fault,
    meanwhile: Box<dyn FnOnce() + Send>,
}

pub struct Proxy {
    pub url: String,
    trap: Arc<Mutex<Option<Trap>>>,
}

impl Proxy {
    pub fn before(cluster: &Cluster) -> Self {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), cluster.port());
        let proxy = Self { url: Cluster::url_at(listener.local_addr().unwrap().port()), trap: Arc::default() };
        let trap = Arc::downgrade(&proxy.trap);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(trap) = trap.upgrade() else { return };
                if let Ok(server) = TcpStream::connect(("127.0.0.1", port)) {
                    thread::spawn(move || relay(&client, &server, &trap));
                }
            }
        });
        proxy
    }

    /// `meanwhile` runs before the client learns of a lost request or answer.
    pub fn fail_at(&self, word: &'static str, fault: Fault, meanwhile: impl FnOnce() + Send + 'static) {
        *self.trap.lock().unwrap() = Some(Trap { word, fault, meanwhile: Box::new(meanwhile) });
    }

    pub fn has_failed(&self) -> bool {
        self.trap.lock().unwrap().is_none()
    }
}

fn relay(mut client: &TcpStream, mut server: &TcpStream, trap: &Mutex<Option<Trap>>) {
    let (muted, mut buffer) = (AtomicBool::new(false), vec![0; 1 << 16]);
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    thread::scope(|scope| {
        let (muted, mut from, mut to) = (&muted, server, client);
        let answers = scope.spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(len @ 1..) = from.read(&mut buffer) {
                if !muted.load(Ordering::SeqCst) {
                    let _ = to.write_all(&buffer[..len]);
                }
            }
            if !muted.load(Ordering::SeqCst) {
                let _ = to.shutdown(Shutdown::Both);
            }
        });
        while let Ok(len @ 1..) = client.read(&mut buffer) {
            let request = &buffer[..len];
            let springs = |trap: &mut Trap| request.windows(trap.word.len()).any(|it| it == trap.word.as_bytes());
            let Some(Trap { fault, meanwhile, .. }) = trap.lock().unwrap().take_if(springs) else {
                let _ = server.write_all(request);
                continue;
            };
            muted.store(true, Ordering::SeqCst);
            if fault == Fault::DeliverLate {
                let _ = client.shutdown(Shutdown::Both);
                thread::sleep(Duration::from_millis(700));
            }
            if matches!(fault, Fault::DeliverLate | Fault::LoseAnswer) {
                server.write_all(request).unwrap();
            }
            if fault == Fault::GoSilent {
                while let Ok(1..) = client.read(&mut buffer) {}
            } else {
                server.shutdown(Shutdown::Write).unwrap();
            }
            // The server hangs up once it has dealt with all that it was sent.
            answers.join().unwrap();
            meanwhile();
            let _ = client.shutdown(Shutdown::Both);
            return;
        }
        let _ = server.shutdown(Shutdown::Both);
    });
}
