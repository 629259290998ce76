"""Telling that a connection failed over the other side's certificate."""

TRUST_ADVICE = (
    "If a private authority signed its certificate, set SSL_CERT_FILE or NODE_EXTRA_CA_CERTS to its PEM file."
)


def is_untrusted(error: BaseException | None) -> bool:
    import ssl

    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
