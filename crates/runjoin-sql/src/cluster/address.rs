//! Where a server is, and how to listen and connect.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use runjoin::{Error, Result};
use tokio::net::{TcpListener, TcpSocket};
use tonic::transport::{Channel, Endpoint};

use super::MESSAGE_BYTES;

const BACKLOG: u32 = 1024;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection is tested this often, and is broken if the test gets no answer in as long again.
const KEEP_ALIVE: Duration = Duration::from_secs(20);

pub type Scheduler = SchedulerGrpcClient<Channel>;

/// A scheduler's `HOST:PORT`.
#[derive(Clone)]
pub struct Address {
    text: String,
    endpoint: Endpoint,
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_bare = |endpoint: &Endpoint| {
            let uri = endpoint.uri();
            uri.host()
                .zip(uri.port_u16())
                .is_some_and(|(host, port)| !host.is_empty() && text == format!("{host}:{port}"))
        };
        let endpoint = Endpoint::from_shared(format!("http://{text}")).ok().filter(is_bare);
        let endpoint =
            endpoint.ok_or_else(|| Error::Usage("give HOST:PORT, such as 127.0.0.1:50050".into()))?;
        let endpoint = endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(KEEP_ALIVE)
            .keep_alive_timeout(KEEP_ALIVE);
        Ok(Self { text: text.into(), endpoint })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Address {
    /// A client that connects when it is first used, and again whenever the connection has broken.
    pub fn scheduler(&self) -> Scheduler {
        SchedulerGrpcClient::new(self.endpoint.connect_lazy())
            .max_encoding_message_size(MESSAGE_BYTES)
            .max_decoding_message_size(MESSAGE_BYTES)
    }

    /// Makes one `call` to this scheduler, which has `patience` to answer.
    pub async fn ask<T>(
        &self,
        patience: Duration,
        call: impl Future<Output = tonic::Result<tonic::Response<T>>>,
    ) -> Result<T> {
        let cause = match tokio::time::timeout(patience, call).await {
            Ok(Ok(answer)) => return Ok(answer.into_inner()),
            Ok(Err(status)) if std::error::Error::source(&status).is_none() => {
                return Err(Error::Data(format!("the scheduler at {self} answered: {}", status.message())));
            }
            Ok(Err(status)) => {
                let causes =
                    std::iter::successors(std::error::Error::source(&status), |cause| cause.source());
                causes.last().map(ToString::to_string).unwrap_or_default()
            }
            Err(_) => format!("no answer in {} s", patience.as_secs()),
        };
        Err(Error::Data(format!("cannot reach the scheduler at {self}: {cause}")))
    }
}

/// The listener, and the address that it got.
pub fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let refusal = |cause| Error::io(format_args!("cannot listen on {address}"), &cause);
    let open = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Connections inherit this. Without it, the scheduler's small answers wait for a delayed acknowledgement.
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let listener = open().map_err(refusal)?;
    let bound = listener.local_addr().map_err(refusal)?;
    Ok((listener, bound))
}
