// Preloaded into supergateway, which would otherwise listen on every interface.
const http = require("node:http");
const inherited = http.Server.prototype.listen;
http.Server.prototype.listen = function (port, ...rest) {
  return inherited.call(this, { port, host: "127.0.0.1" }, rest.find((each) => typeof each === "function"));
};
