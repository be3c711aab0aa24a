//! A TCP relay on loopback that passes, swallows or cuts traffic on command.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    Passes,
    /// Connections stay open, and what the client sends goes nowhere.
    IsSwallowed,
    IsCut,
}

pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<(Traffic, Vec<TcpStream>)>>,
}

impl Proxy {
    pub fn start(to: u16, traffic: Traffic) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { port: listener.local_addr().unwrap().port(), state: Arc::new(Mutex::new((traffic, Vec::new()))) };
        let state = proxy.state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut open = state.lock().unwrap();
                let Some(server) =
                    (open.0 == Traffic::Passes).then(|| TcpStream::connect(("127.0.0.1", to)).ok()).flatten()
                else {
                    continue;
                };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (mut from, mut to, state) = (from.try_clone().unwrap(), to.try_clone().unwrap(), state.clone());
                    std::thread::spawn(move || {
                        let mut bytes = [0; 4096];
                        while let Ok(count @ 1..) = from.read(&mut bytes) {
                            if state.lock().unwrap().0 == Traffic::Passes {
                                to.write_all(&bytes[..count]).ok();
                            }
                        }
                        to.shutdown(Shutdown::Both).ok();
                    });
                }
                open.1.extend([client, server]);
            }
        });
        proxy
    }

    pub fn set(&self, traffic: Traffic) {
        let mut state = self.state.lock().unwrap();
        if traffic == Traffic::IsCut {
            state.1.drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
        }
        state.0 = traffic;
    }

    pub fn table(&self) -> String {
        format!("[mqtt]\nurl = 'mqtt://127.0.0.1:{}'\n", self.port)
    }
}
