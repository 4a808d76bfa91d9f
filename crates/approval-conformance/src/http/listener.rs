use std::{
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex, PoisonError, Weak},
    thread::{self, JoinHandle},
};

/// Serves each connection to a free loopback port on a thread, until it is closed or dropped.
#[derive(Debug)]
pub struct Listener {
    pub address: SocketAddr,
    open: Mutex<Option<(Arc<()>, JoinHandle<()>)>>,
    /// A connection of its own, which keeps the port from going to another test once it is closed.
    _holder: [TcpStream; 2],
}

impl Listener {
    pub fn start(serve: impl Fn(&TcpStream) -> io::Result<()> + Clone + Send + 'static) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let (address, alive) = (listener.local_addr()?, Arc::new(()));
        let _holder = [TcpStream::connect(address)?, listener.accept()?.0];
        let watched: Weak<()> = Arc::downgrade(&alive);
        let thread = thread::Builder::new().spawn(move || {
            for stream in listener.incoming().take_while(|_| watched.strong_count() > 0).flatten() {
                let serve = serve.clone();
                thread::spawn(move || serve(&stream));
            }
        })?;
        Ok(Self { address, open: Mutex::new(Some((alive, thread))), _holder })
    }

    pub fn close(&self) {
        let Some((alive, thread)) = self.open.lock().unwrap_or_else(PoisonError::into_inner).take() else { return };
        drop(alive);
        // Wakes the thread, so that it sees that it is closed.
        if TcpStream::connect(self.address).is_ok() {
            let _ = thread.join();
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.close();
    }
}
