//! Accepting connections.

use crate::Server;
use crate::small_writes::SmallWrites;
use axum::Router;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use socket2::{SockRef, TcpKeepalive};
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

const TIME_TO_SEND_HEADERS: Duration = Duration::from_secs(30);
/// A client that reads nothing for this long, or has vanished, is dropped.
const TIME_TO_READ: Duration = Duration::from_secs(60);
/// How long a shutdown waits for clients to read their `handoff`.
const LAST_BYTES: Duration = Duration::from_secs(2);
const MAX_HEADER_BYTES: usize = 64 << 10;
const BACKLOG: u32 = 8192;

/// A bound port, with the socket settings that streams need.
pub struct Listener {
    socket: TcpListener,
    #[cfg(feature = "tls")]
    tls: Option<crate::Tls>,
}

impl Listener {
    /// Binds `address`. Without authentication, only a loopback address is allowed.
    pub fn bind(address: SocketAddr, auth: &crate::Auth) -> io::Result<Self> {
        if auth.is_local_only() && !address.ip().is_loopback() {
            let why =
                "without authentication, only a loopback address such as 127.0.0.1 is allowed";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
        }
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Self {
            socket: socket.listen(BACKLOG)?,
            #[cfg(feature = "tls")]
            tls: None,
        })
    }

    /// Speaks TLS, if a certificate is given.
    #[cfg(feature = "tls")]
    pub fn with_tls(self, tls: Option<crate::Tls>) -> Self {
        Self { tls, ..self }
    }

    /// The address, with the port that was chosen if 0 was asked for.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Serves [`Server::app`] until `stop`, and then shuts the engine down: its turns are parked
    /// and its clients get `handoff`.
    pub async fn serve(self, server: Server, stop: impl Future<Output = ()>) {
        let (app, connections) = (server.app(), GracefulShutdown::new());
        let mut http = Builder::new(TokioExecutor::new());
        http.http1()
            .timer(TokioTimer::new())
            .header_read_timeout(TIME_TO_SEND_HEADERS)
            .max_buf_size(MAX_HEADER_BYTES);
        http.http2().timer(TokioTimer::new()).keep_alive_interval(Duration::from_secs(15));
        let http = Arc::new(http);
        let accept = async {
            loop {
                match self.socket.accept().await {
                    Ok((socket, _)) => {
                        let (http, app, watcher) =
                            (http.clone(), app.clone(), connections.watcher());
                        self.spawn(socket, Connection { http, app, watcher });
                    }
                    Err(error) => {
                        tracing::warn!(%error, "a connection cannot be accepted");
                        sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        };
        let leave = async {
            stop.await;
            server.engine.shutdown().await;
        };
        tokio::select! { () = leave => {}, () = accept => {} }
        drop(self);
        _ = timeout(LAST_BYTES, connections.shutdown()).await;
    }

    fn spawn(&self, socket: TcpStream, connection: Connection) {
        if let Err(error) = tune(&socket) {
            tracing::debug!(%error, "a socket cannot be set up");
        }
        let socket = SmallWrites(socket);
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            let handshake = timeout(TIME_TO_SEND_HEADERS, tls.0.accept(socket));
            tokio::spawn(async move {
                if let Ok(Ok(socket)) = Box::pin(handshake).await {
                    connection.serve(socket).await;
                }
            });
            return;
        }
        tokio::spawn(connection.serve(socket));
    }
}

struct Connection {
    http: Arc<Builder<TokioExecutor>>,
    app: Router,
    watcher: Watcher,
}

impl Connection {
    async fn serve(self, socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        let (app, asked) = (TowerToHyperService::new(self.app), Arc::new(Notify::new()));
        let tell = asked.clone();
        let service = service_fn(move |request| {
            tell.notify_one();
            app.call(request)
        });
        let mut served =
            pin!(self.watcher.watch(self.http.serve_connection(TokioIo::new(socket), service)));
        // hyper's own time-out begins only once it knows that this is HTTP/1.
        let has_asked = tokio::select! {
            biased;
            _ = &mut served => return,
            asked = timeout(TIME_TO_SEND_HEADERS, asked.notified()) => asked.is_ok(),
        };
        if has_asked {
            _ = served.await;
        }
    }
}

fn tune(socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    #[cfg(target_os = "linux")]
    SockRef::from(socket).set_tcp_user_timeout(Some(TIME_TO_READ))?;
    SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(TIME_TO_READ))
}
