// An OpenID Connect provider whose own sign-in page admits anybody. A name that starts with "ops" is in that group.
// Its arguments are the directory that holds node_modules, its address, and the client's redirect URL.
import { createRequire } from 'node:module';

const [tools, address, redirect] = process.argv.slice(2);
const { default: Provider } = await import(createRequire(`${tools}/`).resolve('oidc-provider'));

const provider = new Provider(`http://${address}`, {
  clients: [{ client_id: 'muster', client_secret: 'client-secret', redirect_uris: [redirect] }],
  claims: { email: ['email', 'email_verified'], profile: ['preferred_username'], groups: ['groups'] },
  findAccount: (_, name) => ({
    accountId: name,
    claims: () => ({
      sub: name,
      email: `${name}@example.com`,
      email_verified: true,
      groups: name.startsWith('ops') ? ['ops'] : ['sales'],
    }),
  }),
});
const [host, port] = address.split(':');
provider.listen(Number(port), host, () => console.log('listening'));
