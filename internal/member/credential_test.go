package member

import (
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestCheckSecret(t *testing.T) {
	for name, c := range map[string]struct {
		data map[string]string
		want string
	}{
		"a token":                   {map[string]string{"token": "abc.def"}, ""},
		"a token saved with CRLF":   {map[string]string{"token": "abc.def\r\n"}, ""},
		"nothing":                   {nil, `no key "token"`},
		"a kubeconfig beside it":    {map[string]string{"token": "abc", "kubeconfig": ""}, `"kubeconfig"`},
		"exec":                      {map[string]string{"token": "abc", "exec": "touch"}, `"exec"`},
		"tokenFile":                 {map[string]string{"tokenFile": "token"}, `"tokenFile"`},
		"a kubeconfig as the token": {map[string]string{"token": "users:\n- user: {tokenFile: token}"}, "other than a bearer token"},
		"JSON as the token":         {map[string]string{"token": `{"users":[]}`}, "other than a bearer token"},
	} {
		secret := &corev1.Secret{Data: map[string][]byte{}}
		for key, value := range c.data {
			secret.Data[key] = []byte(value)
		}
		if err := checkSecret(secret); (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func tokenSecret(t *testing.T, subject string, age, lifetime time.Duration) *corev1.Secret {
	t.Helper()
	issued := time.Now().Add(-age)
	claims := jwt.RegisteredClaims{Subject: subject, IssuedAt: jwt.NewNumericDate(issued), ExpiresAt: jwt.NewNumericDate(issued.Add(lifetime))}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte("key"))
	if err != nil {
		t.Fatal(err)
	}
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{AnnotationTokenLifetime: "2160h"}},
		Data:       map[string][]byte{"token": []byte(token)},
	}
}

func TestRenewalIsDue(t *testing.T) {
	const day = 24 * time.Hour
	users := tokenSecret(t, "", 80*day, 90*day)
	users.Annotations = nil
	opaque := tokenSecret(t, "", 80*day, 90*day)
	opaque.Data["token"] = []byte("opaque")
	for name, c := range map[string]struct {
		secret *corev1.Secret
		want   bool
	}{
		"young":                      {tokenSecret(t, "", 6*day, 90*day), false},
		"old":                        {tokenSecret(t, "", 8*day, 90*day), true},
		"capped by the member":       {tokenSecret(t, "", 7*time.Hour, day), false},
		"capped, and a third passed": {tokenSecret(t, "", 9*time.Hour, day), true},
		"the user's own":             {users, false},
		"not a JWT":                  {opaque, false},
	} {
		if got := (renewal{secret: c.secret}).due(7 * day); got != c.want {
			t.Errorf("%s: due is %t", name, got)
		}
	}
}

func TestRenewalIsOnlyForTheAgentsAccount(t *testing.T) {
	r := renewal{subject: "system:serviceaccount:flotilla-system:agent-1", secret: tokenSecret(t, "system:serviceaccount:flotilla-system:agent-2", 0, time.Hour)}
	if err := r.renew(t.Context()); err == nil || !strings.Contains(err.Error(), "another account") {
		t.Errorf("got %v, want a refusal", err)
	}
}
