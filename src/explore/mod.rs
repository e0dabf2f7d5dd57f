//! The calculator: a page, and the server on loopback that answers its questions.

mod calculator;
mod hardware;
mod server;
#[cfg(test)]
mod tests;

use std::net::{Ipv4Addr, TcpListener};

use self::calculator::Calculator;
use self::hardware::Hardware;
use crate::device::Spec;
use crate::error::{Error, Result};
use crate::model::Profile;
use crate::network::Network;

/// The calculator of `rooftest explore`, which offers the catalog, the presets and whatever is
/// added here. It needs the feature `cli`.
///
/// ```no_run
/// let explorer = rooftest::Explorer::bind(0)?;
/// println!("{}", explorer.url());
/// explorer.serve();
/// # Ok::<(), rooftest::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Explorer {
    listener: TcpListener,
    port: u16,
    calculator: Calculator,
}

impl Explorer {
    /// Listens on this port of 127.0.0.1, and on no other address. With 0 it takes a free port.
    pub fn bind(port: u16) -> Result<Self> {
        let refused = |error| Error::input(format!("port {port} cannot be listened on: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(refused)?;
        let port = listener.local_addr().map_err(refused)?.port();
        Ok(Self { listener, port, calculator: Calculator::new()? })
    }

    /// Offers a datasheet, and starts with it.
    pub fn spec(mut self, spec: Spec) -> Self {
        self.calculator.offer_device(Hardware::Datasheet(Box::new(spec)));
        self
    }

    /// Offers a calibrated or fitted device, on each of its numbers of threads, and starts with the last.
    pub fn profile(mut self, profile: &Profile) -> Self {
        let counts = Vec::from_iter(profile.thread_counts().map(Some));
        for threads in if counts.is_empty() { vec![None] } else { counts } {
            self.calculator.offer_device(Hardware::Profiled(profile.clone(), threads));
        }
        self
    }

    /// Offers a network, and starts with it.
    pub fn network(mut self, network: Network) -> Self {
        self.calculator.offer_network(network);
        self
    }

    /// The address of the page.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/", self.port)
    }

    /// Answers requests until the process ends.
    pub fn serve(self) {
        server::serve(&self.listener, &self.calculator);
    }
}
