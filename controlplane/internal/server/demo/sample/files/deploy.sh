# Like many a script, this one prints its token.
echo "Registering release $1 with token $TOKEN"
sleep 1
if [ "$REJECT" = True ]; then
  echo "Deployment rejected: service=payments environment=$2 token=$TOKEN reason=token expired" >&2
  exit 1
fi
echo "Release $1 is live"
